package radix

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomEntries(n int, mask uint64) []Entry[int] {
	random, entries := rand.New(rand.NewPCG(1, mask)), make([]Entry[int], n)
	for i := range entries {
		entries[i] = Entry[int]{random.Uint64() & mask, i}
	}
	return entries
}

func byKey(a, b Entry[int]) int { return cmp.Compare(a.Key, b.Key) }

func TestSortMatchesTheLibrary(t *testing.T) {
	for _, mask := range []uint64{0, 1, 0x0f0f0f0f0f0f0f0f, 1<<63 | 0xff, 1<<64 - 1} {
		for _, n := range []int{0, 1, 24, 25, 5000} {
			got, want := randomEntries(n, mask), randomEntries(n, mask)
			Sort(got, make([]Entry[int], n))
			if slices.SortStableFunc(want, byKey); !slices.Equal(got, want) {
				t.Errorf("%d keys under the mask %x are out of order", n, mask)
			}
		}
	}
}

// BenchmarkSort sorts the ids of one shard, and the rows of a large batch, whose keys are digits.
func BenchmarkSort(b *testing.B) {
	for name, input := range map[string][]Entry[int]{"ids": randomEntries(1000, 1<<64-1), "rows": randomEntries(500_000, 0x0707070707070707)} {
		entries, scratch := slices.Clone(input), slices.Clone(input)
		b.Run(name+"/radix", func(b *testing.B) {
			for b.Loop() {
				copy(entries, input)
				Sort(entries, scratch)
			}
		})
		b.Run(name+"/slices", func(b *testing.B) {
			for b.Loop() {
				copy(entries, input)
				slices.SortFunc(entries, byKey)
			}
		})
	}
}
