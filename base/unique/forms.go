package unique

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// The sparse and nibble forms cap each rank to fit a few bits. Both end with the
// outliers, the registers that were capped: a count (2), then an index (2) and a rank (1) for each.
const outlierSize = 3

// The sparse form has a count (2) of steps. A step is a byte: how far to move on from
// the last register, then a rank for the one reached. Steps of rank 0 bridge long gaps.
const (
	stepRankBits = 3
	maxStepRank  = 1<<stepRankBits - 1
	maxStepGap   = 0xff >> stepRankBits

	// sparseLimit is the most registers in use in the sparse form. Past it, nibbles are little larger and much faster.
	sparseLimit = 5 << 10
)

// The nibble form has a base (1), and then each register less the base. Byte i has
// register i in its low half and register i+nibblesSize in its high half.
const (
	nibblesSize = registerCount / 2
	maxNibble   = 0x0f
	lowNibbles  = maxNibble * eachByte
	// maxBase keeps any nibble from making a rank that cannot be.
	maxBase = maxRank - maxNibble
)

// bytesHeader is how axiomhq/hyperloglog starts a dense sketch: version, precision, two flags and length.
var bytesHeader = []byte{2, precision, 0, 0, 0, 0, registerCount >> 8, 0}

// mergeSketch raises the registers of s to those of an encoded sketch.
func (s *Set) mergeSketch(encoded []byte) error {
	switch body := encoded[1:]; encoded[0] {
	case formBytes:
		return s.mergeBytes(body)
	case formSparse:
		return s.mergeSparse(body)
	case formNibbles:
		return s.mergeNibbles(body)
	}
	return errEncoding
}

func (s *Set) mergeBytes(body []byte) error {
	ranks, ok := bytes.CutPrefix(body, bytesHeader)
	if !ok || len(ranks) != registerCount {
		return errEncoding
	}
	r, other := s.registers(), (*registers)(ranks)
	s.stale = true
	for i := 0; i <= registerCount-8; i += 8 {
		word := other.word(i)
		if word&topBits|above(word, maxRank) != 0 {
			return errEncoding
		}
		r.raiseWord(i, word)
	}
	return nil
}

// cutCounted splits b after a count and that many items.
func cutCounted(b []byte, itemSize int) (items, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	end := 2 + itemSize*int(binary.BigEndian.Uint16(b))
	if end > len(b) {
		return nil, nil, false
	}
	return b[2:end], b[end:], true
}

func (s *Set) mergeSparse(body []byte) error {
	steps, outliers, ok := cutCounted(body, 1)
	if !ok {
		return errEncoding
	}
	var last uint
	// Long merges tend to come many at a time, and then one tally at the end costs less than keeping it up.
	if s.stale = s.stale || len(steps) > 1<<10 && s.tally != emptyTally; s.stale {
		last = s.registers().raiseSteps(steps)
	} else {
		r, t := s.registers(), s.tally
		for _, step := range steps {
			last += uint(step >> stepRankBits)
			t += r.raise(last, step&maxStepRank)
		}
		s.tally = t
	}
	if last >= registerCount {
		return errEncoding
	}
	return s.mergeOutliers(outliers)
}

// raiseSteps lifts the registers that steps reach, and returns the index of the last.
func (r *registers) raiseSteps(steps []byte) (index uint) {
	for _, step := range steps {
		index += uint(step) >> stepRankBits
		register := &r[index%registerCount]
		*register = byte(max(uint(*register), uint(step)&maxStepRank)) // as bytes, max would branch
	}
	return index
}

func (s *Set) mergeNibbles(body []byte) error {
	if len(body) < 1+nibblesSize || body[0] > maxBase {
		return errEncoding
	}
	r, base, nibbles := s.registers(), uint64(body[0])*eachByte, (*[nibblesSize]byte)(body[1:])
	for i := 0; i <= nibblesSize-8; i += 8 {
		word := binary.LittleEndian.Uint64(nibbles[i : i+8])
		r.raiseWord(i, base+word&lowNibbles)
		r.raiseWord(i+nibblesSize, base+word>>4&lowNibbles)
	}
	s.stale = true
	return s.mergeOutliers(body[1+nibblesSize:])
}

func (s *Set) mergeOutliers(b []byte) error {
	outliers, rest, ok := cutCounted(b, outlierSize)
	if !ok || len(rest) > 0 {
		return errEncoding
	}
	for ; len(outliers) >= outlierSize; outliers = outliers[outlierSize:] {
		index, rank := uint(binary.BigEndian.Uint16(outliers)), outliers[2]
		if index >= registerCount || rank > maxRank {
			return errEncoding
		}
		s.raise(index, rank)
	}
	return nil
}

// appendSparse appends the sparse form of r, of which used registers are not zero.
func (r *registers) appendSparse(dst []byte, used int) []byte {
	most := 2 + used + registerCount/maxStepGap
	dst = slices.Grow(dst, most)
	out, n, last := dst[len(dst):][:most], 2, 0
	for block := 0; block <= registerCount-64; block += 64 {
		for inUse := r.above64(block, 0); inUse != 0; inUse &= inUse - 1 {
			index := block + bits.TrailingZeros64(inUse)
			gap := index - last
			for ; gap > maxStepGap; gap -= maxStepGap {
				out[n] = maxStepGap << stepRankBits
				n++
			}
			out[n] = byte(gap<<stepRankBits | min(int(r[index%registerCount]), maxStepRank))
			n, last = n+1, index
		}
	}
	binary.BigEndian.PutUint16(out, uint16(n-2))
	return r.appendOutliers(dst[:len(dst)+n], maxStepRank)
}

// above64 returns a bit for each of 64 registers that is greater than limit.
func (r *registers) above64(from int, limit byte) uint64 {
	block := (*[64]byte)(r[from:])
	eight := func(at int) uint64 {
		const gather = 0x0002040810204081 // multiplies each byte's top bit into the top byte
		return above(binary.LittleEndian.Uint64(block[at:]), limit) * gather >> 56 << at
	}
	return eight(0) | eight(8) | eight(16) | eight(24) | eight(32) | eight(40) | eight(48) | eight(56)
}

func (r *registers) appendNibbles(dst []byte) []byte {
	var base byte
	for base < maxBase && bytes.IndexByte(r[:], base) < 0 {
		base++
	}
	dst = slices.Grow(append(dst, base), nibblesSize)
	nibbles, bases := (*[nibblesSize]byte)(dst[len(dst):][:nibblesSize]), uint64(base)*eachByte
	for i := 0; i <= nibblesSize-8; i += 8 {
		low, high := r.word(i)-bases, r.word(i+nibblesSize)-bases
		if (low|high)&^lowNibbles != 0 {
			low, high = low-excess(low, lowNibbles), high-excess(high, lowNibbles)
		}
		binary.LittleEndian.PutUint64(nibbles[i:i+8], low|high<<4)
	}
	return r.appendOutliers(dst[:len(dst)+nibblesSize], base+maxNibble)
}

// appendOutliers appends the registers that are greater than limit.
func (r *registers) appendOutliers(dst []byte, limit byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0)
	for block := 0; block <= registerCount-64; block += 64 {
		for over := r.above64(block, limit); over != 0; over &= over - 1 {
			index := block + bits.TrailingZeros64(over)
			dst = append(dst, byte(index>>8), byte(index), r[index])
		}
	}
	binary.BigEndian.PutUint16(dst[start:], uint16((len(dst)-start-2)/outlierSize))
	return dst
}
