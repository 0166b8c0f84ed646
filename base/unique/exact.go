package unique

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const hashSize = 8

// table is a hash table with linear probing, in which 0 is an empty slot. Its length is a power of two.
//
// A hash's top bits choose its slot, so the table is always nearly sorted. A sorted list
// would be smaller, but each short list merged into it would move all of it.
type table []byte

// maxTableSize has room for one hash past ExactLimit.
const maxTableSize = 2 * ExactLimit * hashSize

// room returns how many hashes t may hold. That leaves a slot empty, which ends any search.
func (t table) room() int { return len(t) * 3 / (4 * hashSize) }

// insert adds a hash that is not 0, and returns 1 if it is new and 0 if not.
func (t table) insert(hash uint64) (added int32) {
	for at := int(hash >> 32 * uint64(len(t)) >> 32); ; at += hashSize {
		at &= len(t) - hashSize
		slot := t[at : at+hashSize : at+hashSize]
		// One branch for both "empty" and "equal": which of them it is cannot be predicted.
		if held := binary.BigEndian.Uint64(slot); min(held, held^hash) == 0 {
			binary.BigEndian.PutUint64(slot, hash)
			return oneIf(held == 0)
		}
	}
}

// oneIf compiles without a branch.
func oneIf(b bool) (n int32) {
	if b {
		n = 1
	}
	return n
}

// pack copies t's hashes to the start of dst and returns them. dst needs room for one more, or may be t.
func (t table) pack(dst []byte) []byte {
	n := 0
	for at := 0; at+hashSize <= len(t); at += hashSize {
		held := binary.LittleEndian.Uint64(t[at : at+hashSize])
		binary.LittleEndian.PutUint64(dst[n:n+hashSize], held)
		n += hashSize * int(oneIf(held != 0))
	}
	return dst[:n]
}

func (s *Set) members() int { return int(s.inTable + oneIf(s.hasZero)) }

// renew replaces s.data with size zero bytes, in the same memory if they fit.
// It returns the table's hashes, which it moves to spare if they are in the way.
func (s *Set) renew(size int, spare []byte) []byte {
	old := table(s.data)
	if size > cap(s.data) {
		s.data = make([]byte, size)
		return old.pack(old)
	}
	hashes := old.pack(spare)
	s.data = s.data[:size]
	clear(s.data)
	return hashes
}

// reserve grows the table to have room for n hashes, or for one past ExactLimit.
func (s *Set) reserve(n int) {
	size := min(hashSize<<bits.Len(uint(n+(n-1)/3)), maxTableSize)
	if size <= len(s.data) {
		return
	}
	// Memory that a reset has kept is free to use, and an emptier table has fewer collisions.
	size = max(size, min(4*size, cap(s.data)))
	var hashes []byte
	if size <= cap(s.data) && s.inTable > 0 {
		var spare [(ExactLimit + 2) * hashSize]byte
		hashes = s.renew(size, spare[:])
	} else {
		hashes = s.renew(size, s.data)
	}
	for t := table(s.data); len(hashes) >= hashSize; hashes = hashes[hashSize:] {
		t.insert(binary.BigEndian.Uint64(hashes))
	}
}

// toSketch replaces the table, if s still has one, with registers.
func (s *Set) toSketch() {
	if s.sketched {
		return
	}
	var spare [(ExactLimit + 2) * hashSize]byte
	hashes := s.renew(registerCount, spare[:])
	s.sketched, s.tally = true, emptyTally
	if s.sketchHashes(hashes); s.hasZero {
		s.raise(position(0))
	}
}

// isHashList reports whether list has whole hashes in ascending order, and not too many.
func isHashList(list []byte) bool {
	if len(list)%hashSize != 0 || len(list) > ExactLimit*hashSize {
		return false
	}
	var last uint64
	for at := 0; at <= len(list)-hashSize; at += hashSize {
		hash := binary.BigEndian.Uint64(list[at : at+hashSize])
		if hash <= last && at > 0 {
			return false
		}
		last = hash
	}
	return true
}

func (s *Set) mergeHashes(list []byte) error {
	if !isHashList(list) {
		return errEncoding
	}
	if len(list) > 0 && binary.BigEndian.Uint64(list) == 0 {
		s.Add(0)
		list = list[hashSize:]
	}
	s.addHashes(list)
	return nil
}

func (s *Set) unionTable(other *Set) {
	if other.hasZero {
		s.Add(0)
	}
	var spare [(ExactLimit + 1) * hashSize]byte
	s.addHashes(table(other.data).pack(spare[:]))
}

// addHashes adds big-endian hashes, of which none is 0.
func (s *Set) addHashes(hashes []byte) {
	if !s.sketched {
		if most := int(s.inTable) + len(hashes)/hashSize; most > table(s.data).room() {
			s.reserve(most)
		}
		t, n, limit := table(s.data), s.inTable, ExactLimit-oneIf(s.hasZero)
		for ; len(hashes) >= hashSize && n <= limit; hashes = hashes[hashSize:] {
			n += t.insert(binary.BigEndian.Uint64(hashes))
		}
		if s.inTable = n; n <= limit {
			return
		}
		s.toSketch()
	}
	s.sketchHashes(hashes)
}

// appendHashes appends the members in order.
func (s *Set) appendHashes(dst []byte) []byte {
	if s.hasZero {
		dst = binary.BigEndian.AppendUint64(dst, 0)
	}
	size := int(s.inTable+1) * hashSize
	dst = slices.Grow(dst, size)
	list := table(s.data).pack(dst[len(dst):][:size])
	// An insertion sort, since only hashes that collided are out of place.
	var greatest uint64
	for i := 0; i+hashSize <= len(list); i += hashSize {
		hash := binary.BigEndian.Uint64(list[i:])
		if hash > greatest {
			greatest = hash
			continue
		}
		at := i
		for ; at >= hashSize && binary.BigEndian.Uint64(list[at-hashSize:]) > hash; at -= hashSize {
			binary.BigEndian.PutUint64(list[at:], binary.BigEndian.Uint64(list[at-hashSize:]))
		}
		binary.BigEndian.PutUint64(list[at:], hash)
	}
	return dst[:len(dst)+len(list)]
}
