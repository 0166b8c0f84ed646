package search

import (
	"maps"
	"slices"

	"counterd/base/memory"
	"counterd/engine"
)

// Bounds on the changes that are merged into one round.
const (
	maxRoundBytes = 8 << 20
	rowOverhead   = 48
	roundRanges   = 100
)

// round collects the rows and ranges that a stretch of the change feed has touched.
type round struct {
	// A row is in rising if it was above all before it, and otherwise in others. A
	// rollup's batch or a bulk load comes in order, and so is neither hashed nor sorted.
	rising []string
	others map[string]struct{}
	size   int

	ranges []rowRange
	// whole is set if any row may have changed.
	whole bool

	// memory holds size, which may reach limit.
	memory *memory.Reservation
	limit  int
}

// add takes a change, unless the round must end before it.
func (r *round) add(c *engine.Change) bool {
	switch {
	case r.size >= r.limit || len(r.ranges) == roundRanges:
		return false
	case c.OnTable():
		r.whole = true
		return false
	case c.Kind == engine.ChangeDeleteRange:
		r.ranges = append(r.ranges, searchableRange(string(c.Row), string(c.End)))
	case r.memory.TryGrow(int64(r.size)-r.memory.Used()) != nil:
		return false // each row is charged after it is added, so a round always has its first
	default:
		r.addRow(c.Row)
	}
	return true
}

func (r *round) addRow(row []byte) {
	if last := len(r.rising) - 1; last < 0 || string(row) > r.rising[last] {
		r.rising = append(r.rising, string(row))
	} else if _, known := r.others[string(row)]; known || string(row) == r.rising[last] {
		return
	} else {
		r.others[string(row)] = struct{}{} // which may repeat a row of rising, once
	}
	r.size += rowOverhead + len(row)
}

// rows returns each row once, in order.
func (r *round) rows() []string {
	if len(r.others) == 0 {
		return r.rising
	}
	rows := slices.AppendSeq(r.rising, maps.Keys(r.others))
	slices.Sort(rows)
	return slices.Compact(rows)
}
