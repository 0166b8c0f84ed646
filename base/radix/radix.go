// Package radix sorts by 64-bit keys. BenchmarkSort compares it with the standard library.
package radix

import (
	"iter"
	"math/bits"
)

// Entry is a key and what it stands for.
type Entry[T any] struct {
	Key   uint64
	Value T
}

// Sort orders entries by key, starting from the highest bits in which the keys differ.
// scratch must be as long as entries.
func Sort[T any](entries, scratch []Entry[T]) {
	if len(entries) <= 24 {
		for i := 1; i < len(entries); i++ {
			e, at := entries[i], i
			for ; at > 0 && entries[at-1].Key > e.Key; at-- {
				entries[at] = entries[at-1]
			}
			entries[at] = e
		}
		return
	}
	var differing uint64
	for i := range entries {
		differing |= entries[i].Key ^ entries[0].Key
	}
	if differing == 0 {
		return
	}
	// Text of digits differs only in the low half of each byte, so a pass takes two nibbles, apart if need be.
	upper := uint(max(bits.Len64(differing)-4, 0)) & 63
	lower := uint(max(bits.Len64(differing&(1<<upper-1))-4, 0)) & 63
	digitOf := func(key uint64) byte { return byte(key>>upper<<4 | key>>lower&15) }
	var next [256]uint32
	for i := range entries {
		next[digitOf(entries[i].Key)]++
	}
	var total uint32
	for digit, n := range next {
		next[digit], total = total, total+n
	}
	for _, e := range entries {
		digit := digitOf(e.Key)
		scratch[next[digit]] = e
		next[digit]++
	}
	copy(entries, scratch[:len(entries)])
	var from uint32
	for _, to := range next {
		if to-from > 1 {
			Sort(entries[from:to], scratch)
		}
		from = to
	}
}

// Ties yields each stretch of sorted entries that share a key. The keys of one may then be changed.
func Ties[V any](entries []Entry[V]) iter.Seq[[]Entry[V]] {
	return func(yield func([]Entry[V]) bool) {
		for n := 1; len(entries) > 1; entries, n = entries[n:], 1 {
			for n < len(entries) && entries[n].Key == entries[0].Key {
				n++
			}
			if n > 1 && !yield(entries[:n]) {
				return
			}
		}
	}
}
