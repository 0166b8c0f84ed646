package unique

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
)

// storedSets encodes some sets that each draw members from one audience, so that they overlap.
func storedSets(rng *rand.Rand, sets, members, audience int) [][]byte {
	first := rng.Uint64()
	stored := make([][]byte, sets)
	for i := range stored {
		var s Set
		for range members {
			s.Add(Hash(fmt.Append(nil, first+rng.Uint64N(uint64(audience)))))
		}
		stored[i] = s.Encode(nil)
	}
	return stored
}

// BenchmarkQuery counts a month of daily sets for each of 2,000 groups.
func BenchmarkQuery(b *testing.B) {
	const days, largeGroups = 30, 27
	rng := rand.New(rand.NewPCG(1, 1))
	groups := make([][][]byte, 2000)
	var hashes, sketches float64
	for g := range groups {
		members := int(5 * math.Pow(100, math.Pow(rng.Float64(), 5.1))) // 5 to 500, mostly few
		if g < largeGroups {
			members = 1000 + 300*g
		}
		groups[g] = storedSets(rng, days, members, 10*members)
		for _, stored := range groups[g] {
			if stored[0] == formHashes {
				hashes += float64(len(stored) / 8)
			} else {
				sketches++
			}
		}
	}
	rng.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	b.Run("one set", func(b *testing.B) {
		var s Set
		for b.Loop() {
			for _, group := range groups {
				s.Reset()
				for _, stored := range group {
					mustMerge(b, &s, stored)
				}
				s.Count()
			}
		}
		b.ReportMetric(hashes, "hashes")
		b.ReportMetric(sketches, "sketches")
	})
	b.Run("new sets by day", func(b *testing.B) {
		for b.Loop() {
			sets := make([]Set, len(groups))
			for day := range days {
				for g := range groups {
					mustMerge(b, &sets[g], groups[g][day])
				}
			}
			for g := range sets {
				sets[g].Count()
			}
		}
	})
}

// BenchmarkIngest adds hashes, about a third of them repeats, to new sets at random, and encodes the sets.
func BenchmarkIngest(b *testing.B) {
	const adds = 1 << 19
	for _, perSet := range []int{2, 16, 256, 4096, 65536} {
		b.Run(fmt.Sprint(perSet), func(b *testing.B) {
			rng := rand.New(rand.NewPCG(2, 2))
			hashes := make([]uint64, adds)
			for i := range hashes {
				hashes[i] = Hash(fmt.Append(nil, rng.IntN(adds)))
			}
			var encoded []byte
			var held int
			for b.Loop() {
				sets := make([]Set, adds/perSet)
				for _, hash := range hashes {
					sets[int(hash)&(len(sets)-1)].Add(hash)
				}
				held = 0
				for i := range sets {
					encoded = sets[i].Encode(encoded[:0])
					held += sets[i].Size()
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*adds), "ns/add")
			b.ReportMetric(float64(held*perSet)/adds, "held-B/set")
		})
	}
}

// BenchmarkFold merges stored sets into one and encodes it, as a compaction does.
func BenchmarkFold(b *testing.B) {
	for _, members := range []int{5, 100, 2000, 50_000} {
		for _, sets := range []int{2, 16} {
			b.Run(fmt.Sprintf("%dx%d", sets, members), func(b *testing.B) {
				rng := rand.New(rand.NewPCG(3, 3))
				// Many cells, or the processor would learn their branches.
				cells := make([][][]byte, max(2, 400_000/sets/members))
				for i := range cells {
					cells[i] = storedSets(rng, sets, members, 10*members)
				}
				var s Set
				var encoded []byte
				for i := 0; b.Loop(); i++ {
					s.Reset()
					for _, stored := range cells[i%len(cells)] {
						mustMerge(b, &s, stored)
					}
					encoded = s.Encode(encoded[:0])
				}
			})
		}
	}
}

// BenchmarkCount counts one stored set, and reports its size.
func BenchmarkCount(b *testing.B) {
	for _, members := range []int{512, 600, 2000, 5000, 20_000, 1_000_000} {
		b.Run(fmt.Sprint(members), func(b *testing.B) {
			stored := setOf(0, members).Encode(nil)
			for b.Loop() {
				if _, _, err := Count(stored); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(stored)), "stored-B")
			b.ReportMetric(float64(len(snappy.Encode(nil, stored))), "snappy-B")
		})
	}
}

func mustMerge(t testing.TB, s *Set, encoded []byte) {
	if err := s.Merge(encoded); err != nil {
		t.Fatal(err)
	}
}
