// Package rowtable gathers rows by bucket and group, and sorts them. BenchmarkTable
// compares it with a Go map and the standard library's sort.
package rowtable

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// Table is a hash table from a bucket's start and a group to a fixed number
// of bytes. It holds no pointers, and a row with a short group lies whole in its
// slot, so that finding it costs one cache miss:
//
//	group (16) | the bucket's number, or zero if the slot is free (4) | cells
//
// A short group is padded with zeros, and has its size in the last byte. A long
// one lies in long, and the slot has its hash (8), its offset (4), its size (3) and FF.
type Table struct {
	// Slots has Stride bytes for each. The aggregator's inner loop reads them directly.
	Slots    []byte
	capacity uint64
	Stride   int
	Count    int
	long     []byte

	// starts holds the buckets by number, from one on. LastStart and LastNumber are the latest to be asked for.
	starts     []int64
	numbers    map[int64]uint32
	LastStart  int64
	LastNumber uint32
}

// Key is what a slot starts with. That of a long group has noOffset, and so equals no slot's.
type Key struct {
	first, second uint64
	bucket        uint32
}

const (
	// Padding is the spare capacity that every group needs, since its first 16 bytes are read as two words.
	Padding = 16
	// HeaderSize is the bytes of a slot before its cells.
	HeaderSize = Padding + 4

	longGroup = 0xff << 56
	noOffset  = 1<<32 - 1
	noStart   = -1 << 63
)

// blockMasks keeps the first bytes of a block, by their number.
var blockMasks = func() (masks [Padding + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// rowSeeds keep events from choosing groups that collide.
var rowSeeds = [2]uint64{rand.Uint64(), rand.Uint64()}

// ShortKey returns the key of a group that is shorter than Padding.
func ShortKey(bucket uint32, padded *[Padding]byte, size int) Key {
	mask := &blockMasks[size&(Padding-1)]
	return Key{binary.LittleEndian.Uint64(padded[:]) & mask[0], binary.LittleEndian.Uint64(padded[8:])&mask[1] | uint64(size)<<56, bucket}
}

func groupKey(bucket uint32, group []byte) Key {
	if len(group) < Padding {
		return ShortKey(bucket, (*[Padding]byte)(group[:Padding]), len(group))
	}
	return Key{xxh3.HashSeed(group, rowSeeds[0]), longGroup | uint64(len(group))<<32 | noOffset, bucket}
}

// New returns a table whose rows have so many bytes of cells.
func New(width int) Table {
	t := Table{Stride: HeaderSize + max(width, 4), starts: make([]int64, 1), numbers: map[int64]uint32{}, LastStart: noStart}
	t.resize(4)
	return t
}

// Size returns about how many bytes the table needs, with free slots, and through rewriting and sorting.
func (t *Table) Size() int {
	return t.Count*(t.Stride*9/4+2*sortEntrySize) + len(t.long)*5/2 + 40*(len(t.starts)-1)
}

// LongBytes returns the size of the groups that are too long for their slots.
func (t *Table) LongBytes() int { return len(t.long) }

// Allocated returns the bytes that the table holds now.
func (t *Table) Allocated() int { return len(t.Slots) + cap(t.long) }

// KeyOf returns a row's key, and numbers its bucket if that is new.
func (t *Table) KeyOf(start int64, group []byte) Key {
	if start != t.LastStart {
		if t.LastStart, t.LastNumber = start, t.numbers[start]; t.LastNumber == 0 {
			t.LastNumber = uint32(len(t.starts))
			t.starts, t.numbers[start] = append(t.starts, start), t.LastNumber
		}
	}
	return groupKey(t.LastNumber, group)
}

// Renumber makes later additions go to new rows, which sorting puts beside the old.
func (t *Table) Renumber() {
	clear(t.numbers)
	t.LastStart = noStart
}

// Home returns the offset of the first slot to try.
func (t *Table) Home(key Key) int {
	hi, lo := bits.Mul64(key.first^rowSeeds[0], key.second^rowSeeds[1]+uint64(key.bucket)<<24)
	at, _ := bits.Mul64((hi^lo)*0xbf58476d1ce4e5b9, t.capacity)
	return int(at) * t.Stride
}

// KeyAt returns a slot's key.
func KeyAt(slot []byte) Key {
	_ = slot[HeaderSize-1]
	return Key{binary.LittleEndian.Uint64(slot), binary.LittleEndian.Uint64(slot[8:]), binary.LittleEndian.Uint32(slot[Padding:])}
}

// Slot returns the slot of a row, which it adds with zeros for cells if it is new.
func (t *Table) Slot(key Key, group []byte) []byte {
	for at := t.Home(key); ; {
		slot := t.Slots[at : at+t.Stride]
		switch held := KeyAt(slot); {
		case held == key:
			return slot
		case held.bucket == 0 && uint64(t.Count)*8 >= t.capacity*5:
			t.grow()
			return t.Slot(key, group)
		case held.bucket == 0:
			t.Count++
			t.put(slot, key, group)
			return slot
		case held.second >= longGroup && held.first == key.first && held.bucket == key.bucket && string(t.group(slot)) == string(group):
			return slot
		}
		if at += t.Stride; at == len(t.Slots) {
			at = 0
		}
	}
}

func (t *Table) put(slot []byte, key Key, group []byte) {
	if key.second >= longGroup {
		key.second = key.second&^noOffset | uint64(len(t.long))
		t.long = append(append(t.long, group...), make([]byte, Padding)...)[:len(t.long)+len(group)]
	}
	binary.LittleEndian.PutUint64(slot, key.first)
	binary.LittleEndian.PutUint64(slot[8:], key.second)
	binary.LittleEndian.PutUint32(slot[Padding:], key.bucket)
}

func (t *Table) group(slot []byte) []byte {
	second := binary.LittleEndian.Uint64(slot[8:])
	if second < longGroup {
		return slot[:second>>56]
	}
	return t.long[uint32(second):][:second>>32&0xffffff]
}

func (t *Table) row(offset uint32) (start int64, group, cells []byte) {
	slot := t.Slots[offset:][:t.Stride]
	return t.starts[binary.LittleEndian.Uint32(slot[Padding:])], t.group(slot), slot[HeaderSize:]
}

// each visits the offset and the bucket's number of every row.
func (t *Table) each(visit func(offset int, bucket uint32)) {
	for at := 0; at < len(t.Slots); at += t.Stride {
		if bucket := binary.LittleEndian.Uint32(t.Slots[at+Padding:]); bucket != 0 {
			visit(at, bucket)
		}
	}
}

// Rewrite replaces every group. Until the next reset, rows can then be read but not found.
func (t *Table) Rewrite(appendNew func(dst, group []byte) []byte) {
	old := *t
	t.long = make([]byte, 0, len(old.long)+len(old.long)/4)
	group := make([]byte, 0, 256)
	t.each(func(offset int, bucket uint32) {
		slot := t.Slots[offset:][:HeaderSize]
		group = appendNew(group[:0], old.group(slot))
		t.put(slot, groupKey(bucket, group), group)
	})
}

// touch starts fetching both ends of a row from memory.
func (t *Table) touch(offset int) byte { return t.Slots[offset] + t.Slots[offset+t.Stride-1] }

func (t *Table) grow() {
	if len(t.Slots) < 16<<20 {
		t.resize(t.capacity * 2)
	} else {
		t.resize(t.capacity * 3 / 2)
	}
}

// resize keeps the rows in about the same order, so it reads and writes memory in order.
func (t *Table) resize(capacity uint64) {
	old := *t
	t.Slots, t.capacity = make([]byte, int(capacity)*t.Stride), capacity
	clear(t.Slots) // a new page that is read before it is written faults twice
	old.each(func(offset int, _ uint32) {
		slot := old.Slots[offset:][:t.Stride]
		key := KeyAt(slot)
		if key.second >= longGroup {
			key.second |= noOffset
		}
		at := t.Home(key)
		for binary.LittleEndian.Uint32(t.Slots[at+Padding:]) != 0 {
			if at += t.Stride; at == len(t.Slots) {
				at = 0
			}
		}
		copy(t.Slots[at:], slot)
	})
}

// Reset empties the table, keeping its memory if the last batch used enough of it.
func (t *Table) Reset() {
	if t.Allocated() > 32<<10 && t.Allocated() > 8*t.Size() {
		*t = New(t.Stride - HeaderSize)
	} else if t.Count > 0 {
		clear(t.Slots)
		t.long, t.starts, t.Count = t.long[:0], t.starts[:1], 0
		t.Renumber()
	}
}
