// Package unique counts distinct values by their 64-bit hashes: exactly up to
// [ExactLimit], then with a HyperLogLog whose standard error is 0.81%.
//
// A set's encoding and count depend only on its members, never on the order or
// the batches in which they were added.
package unique

import (
	"errors"

	"github.com/zeebo/xxh3"
)

// ExactLimit is the most values that are counted exactly.
const ExactLimit = 512

// MaxSize is the most that [Set.Size] returns.
const MaxSize = registerCount

// The first byte of an encoded set. docs/format.md has the rest.
const (
	formHashes  = 0 // sorted hashes
	formBytes   = 1 // a byte for each register; read, but no longer written
	formSparse  = 2 // about a byte for each register that is not zero
	formNibbles = 3 // four bits for each register
)

var errEncoding = errors.New("damaged set of unique values")

// Hash returns the hash of a value. It is part of the stored format.
func Hash(value []byte) uint64 { return xxh3.Hash(value) }

// Set is a set of hashes. Its zero value is empty.
type Set struct {
	// data is a [table] of the members or, once sketched, their [registers].
	// Both use the same memory, so a set never holds more than 16 KiB.
	data []byte

	// tally is that of the registers, unless stale. It saves a count from reading them all.
	tally tally
	// inTable is the number of hashes in the table, which cannot hold the hash 0.
	inTable int32
	hasZero bool

	sketched, stale bool
	// hasHighRank is set if a register is at highRank or above, unless stale.
	hasHighRank bool
}

// Reset empties s, keeping its memory.
func (s *Set) Reset() { *s = Set{data: s.data[:0]} }

// Size returns how many bytes s holds beyond its own, including those that [Set.Reset] has kept.
func (s *Set) Size() int { return cap(s.data) }

// Add adds a hash.
func (s *Set) Add(hash uint64) {
	if s.sketched {
		s.raise(position(hash))
		return
	}
	if hash == 0 {
		s.hasZero = true
	} else {
		if len(s.data) == 0 {
			s.reserve(1)
		}
		s.inTable += table(s.data).insert(hash)
	}
	if s.members() > ExactLimit {
		s.toSketch()
	} else if int(s.inTable) > table(s.data).room() {
		s.reserve(int(s.inTable))
	}
}

// Merge adds the members of an encoded set. After an error, s may have gained some of them.
func (s *Set) Merge(encoded []byte) error {
	if len(encoded) == 0 {
		return errEncoding
	}
	if encoded[0] == formHashes {
		return s.mergeHashes(encoded[1:])
	}
	s.toSketch()
	return s.mergeSketch(encoded)
}

// Union adds the members of other, which it only reads.
func (s *Set) Union(other *Set) {
	if other.sketched {
		s.toSketch()
		s.registers().raiseAll(other.registers())
		s.stale = true
		return
	}
	if other != s {
		s.unionTable(other)
	}
}

// Settle does the work that additions have put off. Until the next, several
// goroutines may then call Encode and Count at once.
func (s *Set) Settle() {
	if s.stale {
		s.tally, s.hasHighRank = s.registers().tally()
		s.stale = false
	}
}

// Encode appends the stored form of s.
func (s *Set) Encode(dst []byte) []byte {
	if !s.sketched {
		return s.appendHashes(append(dst, formHashes))
	}
	s.Settle()
	if used := registerCount - s.tally.zeros(); used <= sparseLimit {
		return s.registers().appendSparse(append(dst, formSparse), used)
	}
	return s.registers().appendNibbles(append(dst, formNibbles))
}

// Count returns the number of members, and whether that is an estimate.
func (s *Set) Count() (n int64, estimated bool) {
	if !s.sketched {
		return int64(s.members()), false
	}
	s.Settle()
	sum := s.tally.sum()
	if s.hasHighRank {
		sum = s.registers().roundedSum()
	}
	return max(int64(estimate(sum, float64(s.tally.zeros()))), ExactLimit+1), true
}

// Count is [Set.Count] for an encoded set. It does not allocate.
func Count(encoded []byte) (n int64, estimated bool, err error) {
	if len(encoded) == 0 {
		return 0, false, errEncoding
	}
	if encoded[0] != formHashes {
		return countSketch(encoded)
	}
	if !isHashList(encoded[1:]) {
		return 0, false, errEncoding
	}
	return int64(len(encoded) / hashSize), false, nil
}

// countSketch stands apart so that counting a list does not need its 16 KiB of stack.
func countSketch(encoded []byte) (n int64, estimated bool, err error) {
	var r registers
	s := Set{data: r[:], tally: emptyTally, sketched: true}
	if err := s.mergeSketch(encoded); err != nil {
		return 0, false, err
	}
	n, estimated = s.Count()
	return n, estimated, nil
}
