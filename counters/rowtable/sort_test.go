package rowtable

import "testing"

// A rollup without `by` has all its rows in one part of its total, which then
// outgrows the room that was reserved for a fair share.
func TestSorterServesAgainAfterAnUnevenPart(t *testing.T) {
	table := New(4)
	group := make([]byte, 0, Padding)
	for minute := range int64(5000) {
		table.Slot(table.KeyOf(minute*60, group), group)
	}
	total := Set{[]*Table{&table}, func(int64) (int64, bool) { return 0, true }}
	for parts := 1; parts <= 4; parts++ {
		var sorter Sorter
		if rows := len(sorter.Sort(total, parts-1, parts)); rows != table.Count {
			t.Fatalf("the last of %d parts has %d rows", parts, rows)
		}
		most := cap(sorter.entries)
		if sorter.reserve(most); len(sorter.scratch) < most {
			t.Errorf("there is scratch for %d entries of %d", len(sorter.scratch), most)
		}
	}
}
