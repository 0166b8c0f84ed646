package rowtable

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// BenchmarkTable counts a batch of events by group and sorts the rows, here and with the standard library.
func BenchmarkTable(b *testing.B) {
	const events, start = 1_000_000, 3600
	for _, distinct := range []int{10_000, 1_000_000} {
		random, groups := rand.New(rand.NewPCG(1, 1)), make([][]byte, events)
		for i := range groups {
			groups[i] = fmt.Appendf(make([]byte, 0, 2*Padding), "/ad-%d", random.IntN(distinct))
		}
		b.Run(fmt.Sprint(distinct, "/rowtable"), func(b *testing.B) {
			table, sorter := New(4), new(Sorter)
			for b.Loop() {
				table.Reset()
				for _, group := range groups {
					table.Slot(table.KeyOf(start, group), group)[HeaderSize]++
				}
				sorter.Sort(Set{[]*Table{&table}, func(start int64) (int64, bool) { return start, true }}, 0, 1)
			}
		})
		b.Run(fmt.Sprint(distinct, "/map"), func(b *testing.B) {
			type key struct {
				start int64
				group string
			}
			rows, cells := map[key]int{}, []uint32{}
			for b.Loop() {
				clear(rows)
				cells = cells[:0]
				for _, group := range groups {
					at, known := rows[key{start, string(group)}]
					if !known {
						at, cells = len(cells), append(cells, 0)
						rows[key{start, string(group)}] = at
					}
					cells[at]++
				}
				_ = slices.SortedFunc(maps.Keys(rows), func(a, b key) int { return cmp.Or(cmp.Compare(a.start, b.start), strings.Compare(a.group, b.group)) })
			}
		})
	}
}
