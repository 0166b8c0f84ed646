package dedupe

import (
	"math/bits"

	"counterd/counters/event"
)

// bloom is one shard's part of a blocked Bloom filter. An id sets two bits in each word of one block.
type bloom [][4]uint64

const bloomBlockSize = 32

func (b bloom) blockOf(id event.ID) *[4]uint64 {
	at, _ := bits.Mul64(id.Hi<<idShardBits, uint64(len(b)))
	return &b[at]
}

// add sets an id's bits, and reports whether they were all set already.
func (b bloom) add(id event.ID) (known bool) {
	block, picks := b.blockOf(id), uint64(id.Lo)|id.Hi<<32
	var unset uint64
	for i := range block {
		mask := uint64(1)<<(picks&63) | 1<<(picks>>6&63)
		unset |= mask &^ block[i]
		block[i] |= mask
		picks >>= 12
	}
	return unset == 0
}
