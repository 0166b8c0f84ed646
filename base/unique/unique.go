// Package unique counts distinct values by their 64-bit hashes: exactly up to
// [ExactLimit], then with a HyperLogLog whose standard error is 0.81%.
//
// A set's encoding and count depend only on its members, never on the order or
// the batches in which they were added.
package unique

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"
)

// ExactLimit is the most values that are counted exactly.
const ExactLimit = 512

// The first byte of an encoded set.
const (
	formHashes = 0 // then sorted big-endian hashes
	formSketch = 1 // then a dense HyperLogLog with 2^14 registers
)

var errEncoding = errors.New("damaged set of unique values")

// Hash returns the hash of a value. It is part of the stored format.
func Hash(value []byte) uint64 { return xxh3.Hash(value) }

// Set is a set of hashes. Its zero value is empty.
type Set struct {
	hashes []uint64 // unsorted and with repeats until settled; empty once there is a sketch
	sketch *hyperloglog.Sketch
	// unsettled is set when hashes have been added since [Set.Settle].
	unsettled bool
}

// Reset empties s.
func (s *Set) Reset() { *s = Set{hashes: s.hashes[:0]} }

// Size returns about how many bytes s holds.
func (s *Set) Size() int {
	if s.sketch != nil {
		return 1<<14 + 8*cap(s.hashes)
	}
	return 8 * cap(s.hashes)
}

// Add adds a hash.
func (s *Set) Add(hash uint64) {
	if s.sketch != nil {
		s.sketch.InsertHash(hash)
		return
	}
	s.hashes, s.unsettled = append(s.hashes, hash), true
	if len(s.hashes) >= ExactLimit*3/2 {
		s.Settle()
	}
}

// Settle does the work that additions have put off. Until the next, several
// goroutines may then call Encode at once.
func (s *Set) Settle() {
	if !s.unsettled {
		return
	}
	slices.Sort(s.hashes)
	s.hashes, s.unsettled = slices.Compact(s.hashes), false
	if len(s.hashes) > ExactLimit {
		s.adopt(hyperloglog.NewNoSparse())
	}
}

func (s *Set) adopt(sketch *hyperloglog.Sketch) {
	for _, hash := range s.hashes {
		sketch.InsertHash(hash)
	}
	s.hashes, s.sketch = s.hashes[:0], sketch
}

// Merge adds the members of an encoded set.
func (s *Set) Merge(encoded []byte) error {
	switch {
	case len(encoded)%8 == 1 && encoded[0] == formHashes:
		for rest := encoded[1:]; len(rest) > 0; rest = rest[8:] {
			s.Add(binary.BigEndian.Uint64(rest))
		}
		return nil
	case len(encoded) > 0 && encoded[0] == formSketch:
		other := new(hyperloglog.Sketch)
		if err := other.UnmarshalBinary(encoded[1:]); err != nil {
			return errors.Join(errEncoding, err)
		}
		if s.sketch != nil {
			return s.sketch.Merge(other)
		}
		s.adopt(other)
		return nil
	}
	return errEncoding
}

// Encode appends the stored form of s.
func (s *Set) Encode(dst []byte) []byte {
	if s.Settle(); s.sketch != nil {
		dst, _ = s.sketch.AppendBinary(append(dst, formSketch)) // fails only for an invalid precision
		return dst
	}
	dst = append(dst, formHashes)
	for _, hash := range s.hashes {
		dst = binary.BigEndian.AppendUint64(dst, hash)
	}
	return dst
}

// Count returns the number of members, and whether that is an estimate.
func (s *Set) Count() (n int64, estimated bool) {
	if s.Settle(); s.sketch != nil {
		return max(int64(s.sketch.Estimate()), ExactLimit+1), true
	}
	return int64(len(s.hashes)), false
}
