package query

import (
	"errors"
	"slices"
	"strings"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/counters/bucket"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// Read reads counters at one instant, as [Reader.Get] does, and hands each to
// visit with its index. An error about one of them is an [*engine.ReadError].
func Read(e *engine.Engine, refs []engine.CounterRef, visit func(i int, f Figure, found bool)) error {
	err := e.ReadCounters(refs, func(i int, count int64, found bool) {
		visit(i, Figure{Count: count, Whole: true, Valid: true}, found)
	})
	if !errors.Is(err, engine.ErrOwned) {
		return err
	}
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	// In key order, neighbours share the store's blocks, and a repeated counter is read once.
	order := make([]int32, len(refs))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(i, j int32) int { return refs[i].Compare(&refs[j]) })
	reader := Reader{View: v}
	var f Figure
	var found bool
	for at, i := range order {
		if ref := refs[i]; at == 0 || ref != refs[order[at-1]] {
			if f, found, err = reader.Get(ref.Table, ref.Row, ref.Column); err != nil {
				return &engine.ReadError{Index: int(i), Err: err}
			}
		}
		visit(int(i), f, found)
	}
	return nil
}

// Reader reads single counters, of plain tables and of rollups, from one view.
type Reader struct {
	View *engine.View

	// Reads come in runs on one table and one bucket, so the last of each is kept.
	table   *engine.Table
	rollup  *rollup.Stored
	cutoffs rules.Cutoffs
	bucket  string
	expired bool
}

// Get reads a counter. One that was never written, or has expired, is not found
// and reads as zero. A row or a counter that a rollup cannot have is an error.
func (r *Reader) Get(table, row, column string) (f Figure, found bool, err error) {
	if r.table == nil || r.table.Name != table {
		if err := r.open(table); err != nil {
			return f, false, err
		}
	}
	ref := engine.CounterRef{Table: table, Row: row, Column: column}
	family, qualifier, err := ref.Resolve(r.table)
	switch {
	case err != nil:
		return f, false, err
	case r.rollup != nil:
		return r.getFromRollup(row, family, qualifier)
	}
	f = Figure{Whole: true, Valid: true}
	value, _, err := r.View.Get(r.table, row, family, qualifier)
	if err != nil || value.Kind == 0 {
		return f, false, err
	}
	f.Count, err = ref.Count(value)
	return f, err == nil, err
}

func (r *Reader) open(name string) error {
	t, err := r.View.Table(name)
	if err != nil {
		return err
	}
	if t.Hidden() {
		return fault.NotFound.Errorf("no table %.100q", name)
	}
	next := Reader{View: r.View, table: t}
	if rollup.IsRollup(t) {
		if next.rollup, err = rollup.Of(t); err != nil {
			return err
		}
		if next.cutoffs, err = next.rollup.CutoffsIn(r.View); err != nil {
			return err
		}
	}
	*r = next
	return nil
}

func (r *Reader) getFromRollup(row string, family *engine.Family, name string) (f Figure, found bool, err error) {
	if r.bucket == "" || !strings.HasPrefix(row, r.bucket) {
		size, start, err := r.rollup.ParseBucket(row)
		if err != nil {
			return f, false, err
		}
		r.bucket, r.expired = row[:bucket.NameLen(size)], start < r.cutoffs[size]
	}
	if err := r.rollup.CheckGroup(row, row[len(r.bucket):]); err != nil {
		return f, false, err
	}
	counter, err := r.rollup.CounterIndex(name)
	if err != nil {
		return f, false, err
	}
	var readErr error
	var total datum.Total
	f, err = counterFigure(r.rollup, counter, func(counter int) *datum.Total {
		total.Reset()
		if !r.expired && readErr == nil {
			var value datum.Value
			if value, _, readErr = r.View.Get(r.table, row, family, r.rollup.Counters[counter].Name); value.Kind != 0 {
				total.Merge(value)
				found = true
			}
		}
		return &total
	})
	if readErr != nil {
		return f, false, readErr
	}
	return f, found && f.Valid, err
}
