package query

import (
	"counterd/base/datum"
	"counterd/counters/rollup"
	"counterd/engine"
)

// RowFigures works out every counter of a rollup's row from its cells.
type RowFigures struct {
	rollup *rollup.Stored
	index  map[string]int
	totals []datum.Total
}

// NewRowFigures returns the figures of an empty row.
func NewRowFigures(r *rollup.Stored) *RowFigures {
	f := &RowFigures{rollup: r, index: map[string]int{}, totals: make([]datum.Total, len(r.Counters))}
	for i, c := range r.Counters {
		f.index[c.Name] = i
	}
	return f
}

// Reset starts another row.
func (f *RowFigures) Reset() {
	for i := range f.totals {
		f.totals[i].Reset()
	}
}

// Add takes a cell of the row. That of a counter which has left the rollup is ignored.
func (f *RowFigures) Add(cell *engine.Cell) {
	if i, known := f.index[string(cell.Qualifier)]; known {
		f.totals[i].Merge(cell.Value)
	}
}

// Figure returns a counter's value, by its index in the rollup's counters.
func (f *RowFigures) Figure(counter int) (Figure, error) {
	return counterFigure(f.rollup, counter, func(i int) *datum.Total { return &f.totals[i] })
}
