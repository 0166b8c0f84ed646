package workload

import (
	"fmt"
	"maps"
	"math"
	"strings"
)

// A unique is exact up to exactUniques. Beyond that it is an estimate with a
// standard error of 0.81%, and may be off by five such errors.
const (
	exactUniques    = 512
	uniqueTolerance = 5 * 0.0081
)

// UniqueTolerance returns how far a unique may be from the true number of values.
func UniqueTolerance(want int64) float64 {
	if want <= exactUniques {
		return 0
	}
	return uniqueTolerance * float64(want)
}

// Check compares a system's cells with a recount as they are read, so that
// they need not all be held. It finds wrong, missing, extra and repeated cells.
type Check struct {
	recount     *Recount
	unseen      map[key]int64
	differences int
	examples    []string
}

// NewCheck starts a comparison.
func (r *Recount) NewCheck() *Check { return &Check{recount: r, unseen: maps.Clone(r.totals)} }

// See takes one of the system's cells, in any order.
func (c *Check) See(cell Cell, value int64) {
	var want int64
	var tolerance float64
	if k, ok := c.recount.key(cell); ok {
		want = c.unseen[k]
		delete(c.unseen, k)
		if c.recount.rollups[k.rollup].Counters[k.counter].Reach {
			tolerance = UniqueTolerance(want)
		}
	}
	if math.Abs(float64(value-want)) > tolerance {
		c.differ(cell, value, want)
	}
}

func (c *Check) differ(cell Cell, value, want int64) {
	if c.differences++; len(c.examples) < 5 {
		c.examples = append(c.examples, fmt.Sprintf("%s %s %s is %d, want %d", cell.Rollup, cell.Row, cell.Counter, value, want))
	}
}

// Err ends the comparison. Its error counts the differences and names a few.
func (c *Check) Err() error {
	for k, want := range c.unseen {
		c.differ(c.recount.cell(k), 0, want)
	}
	c.unseen = nil
	if c.differences == 0 {
		return nil
	}
	return fmt.Errorf("%d cells differ from the recount's %d: %s", c.differences, c.recount.Len(), strings.Join(c.examples, "; "))
}

// Check compares all of a system's cells with the recount.
func (r *Recount) Check(got Counts) error {
	check := r.NewCheck()
	for cell, value := range got {
		check.See(cell, value)
	}
	return check.Err()
}
