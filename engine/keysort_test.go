package engine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// BenchmarkKeySort orders a commit's keys, by their ranks and by the keys
// themselves. Ranks cannot tell apart the keys that have a long common prefix.
func BenchmarkKeySort(b *testing.B) {
	table, family := &Table{id: firstID}, &Family{key: familyKey("c", 1)}
	for _, rows := range []struct{ name, prefix string }{{"short", "user/"}, {"long", "https://example.com/pages/"}} {
		for _, n := range []int{100, 1000, maxDeferred} {
			random, keys := rand.New(rand.NewPCG(1, 2)), make([][]byte, n)
			for i := range keys {
				keys[i] = appendCellKey(nil, table, fmt.Sprint(rows.prefix, random.IntN(1_000_000)), family, "views")
			}
			compare := func(i, j int32) int { return bytes.Compare(keys[i], keys[j]) }
			b.Run(fmt.Sprintf("%s/%d/ranks", rows.name, n), func(b *testing.B) {
				ranks := make([]keyRank, n)
				for b.Loop() {
					for i, key := range keys {
						ranks[i] = rankOf(key, i)
					}
					sortRanks(ranks, compare)
				}
			})
			b.Run(fmt.Sprintf("%s/%d/library", rows.name, n), func(b *testing.B) {
				order := make([]int32, n)
				for b.Loop() {
					for i := range order {
						order[i] = int32(i)
					}
					slices.SortFunc(order, compare)
				}
			})
		}
	}
}
