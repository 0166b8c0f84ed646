package unique

import (
	"encoding/binary"
	"math/bits"
)

const (
	precision     = 14
	registerCount = 1 << precision
	maxRank       = 64 - precision + 1
)

// registers is a HyperLogLog. A hash's top bits choose a register, and its rank is one more than
// the number of zeros that follow them. A register has the highest rank that it has seen.
type registers [registerCount]byte

func position(hash uint64) (index uint, rank byte) {
	return uint(hash >> (64 - precision)), byte(65 - bits.Len64(hash<<precision|1<<(precision-1)))
}

func (s *Set) registers() *registers { return (*registers)(s.data) }

// raise lifts a register to at least rank.
func (s *Set) raise(index uint, rank byte) {
	s.tally += s.registers().raise(index, rank)
	if rank >= highRank {
		s.hasHighRank = true
	}
}

// raise lifts a register to at least rank, and returns the change in the tally.
func (r *registers) raise(index uint, rank byte) tally {
	register := &r[index%registerCount]
	old := *register
	rise := int8(rank - old)
	raised := rank - byte(rise&(rise>>7)) // max would compile to a branch, which cannot be predicted
	*register = raised
	return tallyOf[raised] - tallyOf[old]
}

// sketchHashes adds big-endian hashes to the registers.
func (s *Set) sketchHashes(hashes []byte) {
	r, t := s.registers(), s.tally
	var ranks byte
	for at := 0; at <= len(hashes)-hashSize; at += hashSize {
		index, rank := position(binary.BigEndian.Uint64(hashes[at : at+hashSize]))
		t += r.raise(index, rank)
		ranks |= rank
	}
	s.tally, s.hasHighRank = t, s.hasHighRank || ranks >= highRank
}

// Registers are worked on eight at a time, as the bytes of a word. Their top bits
// are clear, so adding to or subtracting from one need not carry into the next.
const (
	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
)

func (r *registers) word(index int) uint64 { return binary.LittleEndian.Uint64(r[index : index+8]) }

// raiseWord lifts eight registers to at least the bytes of ranks.
func (r *registers) raiseWord(index int, ranks uint64) {
	word := r[index : index+8]
	binary.LittleEndian.PutUint64(word, ranks+excess(binary.LittleEndian.Uint64(word), ranks))
}

// excess returns max(a-b, 0) for each byte.
func excess(a, b uint64) uint64 {
	difference := (a | topBits) - b
	noBorrow := difference & topBits
	return difference & (noBorrow - noBorrow>>7)
}

// above returns the top bit of each byte of word that is greater than limit.
func above(word uint64, limit byte) uint64 { return (word + uint64(0x7f-limit)*eachByte) & topBits }

func (r *registers) raiseAll(other *registers) {
	for i := 0; i <= registerCount-8; i += 8 {
		r.raiseWord(i, other.word(i))
	}
}
