package pressure

import (
	"context"
	"fmt"
	"strings"
	"sync"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
)

// ledger is what the accepted writes must have left. Every row that a call
// writes starts with the call's tag, so a refused call must have left no row
// with its tag. It may be used by many goroutines.
type ledger struct {
	mu   sync.Mutex
	want map[string]int64
}

const tagLength = 9

func (c *call) tag() string { return fmt.Sprintf("w%08d", c.n) }

// enter notes that a call wrote so many cells, whose counts, or lengths if they are strings, add up to sum.
func (l *ledger) enter(table, tag string, cells, sum int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.want == nil {
		l.want = map[string]int64{}
	}
	addEntry(l.want, table, tag, int64(cells), int64(sum))
}

func addEntry(totals map[string]int64, table, tag string, cells, sum int64) {
	totals["the number of cells of "+tag+" in "+table] += cells
	totals["the sum of "+tag+" in "+table] += sum
}

// check reads back every table that the mix writes to.
func (l *ledger) check(ctx context.Context, r *rig.Rig, s *rig.Server) error {
	got := map[string]int64{}
	for _, table := range []string{s.Table, watchedTable, callsRollup, groupsRollup, itemsRollup} {
		var tag string
		var cells, sum int64
		flush := func() { addEntry(got, table, tag, cells, sum) }
		if err := s.EachCell(ctx, table, func(row string, cell *v1.Cell) error {
			row = strings.TrimPrefix(row, "total/")
			if rowTag := row[:min(len(row), tagLength)]; rowTag != tag {
				flush()
				tag, cells, sum = rowTag, 0, 0
			}
			text := cell.GetStringValue()
			cells, sum = cells+1, sum+cell.GetIntValue()+int64(len(text))
			return expect("text", text, filler()[:len(text)])
		}); err != nil {
			return err
		}
		flush()
	}
	return r.CheckTotals(got, l.want)
}
