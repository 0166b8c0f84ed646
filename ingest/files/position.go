package files

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Position says which records of one file a stream has taken: the first Records.
type Position struct {
	// Reader is the name under which the store knows the file: its [File.Key],
	// then ":" and the name that it first had, or "=" and the name of its source.
	Reader string `json:"-"`
	// Stored is what the rest was decoded from.
	Stored []byte `json:"-"`

	Records int64 `json:"records"`
	// Hash runs over those records: each is hashed with the hash so far as its seed.
	Hash uint64 `json:"hash"`
	// Last is the last one's line or item number.
	Last int64 `json:"last"`
	// Open is set if that one had no line end, and so may yet grow.
	Open *OpenRecord `json:"open,omitempty"`
	// Checkpoints holds the running hash (8 bytes) after each record for which hasCheckpoint is
	// true. They show early where a file differs from this one.
	Checkpoints []byte `json:"marks"`
	// Runs says when the records were imported. Only the latest maxRuns are kept.
	Runs []Run `json:"runs"`
	// Format1 is how many of the first records were taken in store format 1, which lacks this field.
	Format1 int64 `json:"format1"`
	Cells
}

// OpenRecord describes a last record as it was when it was taken.
type OpenRecord struct {
	Length int `json:"length"`
	// Faulty says that it could not be read, so none of it was counted.
	Faulty bool `json:"faulty,omitempty"`
}

// Run is records that were imported in the same minute, the finest bucket.
type Run struct {
	// After is how many records come before it, and Hash is theirs.
	After int64  `json:"after"`
	Hash  uint64 `json:"hash"`
	// Time is in Unix milliseconds.
	Time int64 `json:"time"`
}

const (
	maxRuns = 2000
	// denseCheckpoints is how many of the first records each have a checkpoint. After them, only powers of two do.
	denseCheckpoints = 128
)

func hasCheckpoint(n int64) bool { return n <= denseCheckpoints || n&(n-1) == 0 }

// hashes returns what is known of the running hash, by number of records.
func (p *Position) hashes() map[int64]uint64 {
	hashes := map[int64]uint64{}
	for n, rest := int64(1), p.Checkpoints; len(rest) >= 8; rest = rest[8:] {
		if hashes[n] = binary.BigEndian.Uint64(rest); n < denseCheckpoints {
			n++
		} else {
			n *= 2
		}
	}
	for _, run := range p.Runs {
		hashes[run.After] = run.Hash
	}
	return hashes
}

// endsWith reports whether r is the position's last record, or has grown from it. before is
// the hash of the records before r.
func (p *Position) endsWith(before uint64, r *record) bool {
	raw := r.raw
	if p.Open != nil {
		raw = raw[:max(0, min(len(raw), p.Open.Length))]
	}
	return xxh3.HashSeed(raw, before) == p.Hash
}

// Name returns the file's first name, or that of its source.
func (p *Position) Name() string { return p.Reader[min(len(p.Reader), KeySize+1):] }

// KeySize is the length of a [File.Key].
const KeySize = 16

// DecodePositions reads stored positions, given by reader, and returns them in order of reader.
func DecodePositions(stored map[string][]byte) ([]Position, error) {
	positions := make([]Position, len(stored))
	for i, reader := range slices.Sorted(maps.Keys(stored)) {
		p := &positions[i]
		p.Reader, p.Stored, p.Format1 = reader, stored[reader], math.MaxInt64
		if err := json.Unmarshal(p.Stored, p); err != nil {
			return nil, fmt.Errorf("the stored position of %s: %w", reader, err)
		}
		p.Format1 = min(p.Format1, p.Records)
	}
	return positions, nil
}

// maxNameSize bounds the name in a reader.
const maxNameSize = 255

func readerName(key, separator, name string) string {
	return key + separator + strings.ToValidUTF8(name[:min(len(name), maxNameSize)], "?")
}
