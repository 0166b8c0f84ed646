package search

import (
	"maps"
	"slices"

	"counterd/engine"
)

// Bounds on the changes that are merged into one round.
const (
	roundBytes  = 8 << 20
	rowOverhead = 48
	roundRanges = 100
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
}

func (r *round) add(c *engine.Change) bool {
	switch {
	case r.size >= roundBytes || len(r.ranges) == roundRanges:
		return false
	case c.OnTable():
		r.whole = true
		return false
	case c.Kind == engine.ChangeDeleteRange:
		r.ranges = append(r.ranges, searchableRange(string(c.Row), string(c.End)))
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
