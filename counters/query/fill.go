package query

import (
	"bytes"
	"cmp"

	"counterd/base/datum"
	"counterd/counters/bucket"
	"counterd/engine/scratch"
)

// filler adds rows of zeros, so that every period has each of some keys.
type filler struct {
	x     *execution
	visit groupVisitor
	zeros []datum.Total
	keys  *scratch.File
	// end is that of the last period.
	end int64

	// The next row that must exist is the reader's key in the period that has time t, unless it is before low.
	t      int64
	reader *scratch.Reader
	on     bool
	low    []byte
}

// newFiller returns one for the rows from a period and a key on. Its keys must be removed, after an error too.
func (x *execution) newFiller(period int64, key []byte, visit groupVisitor) (f *filler, err error) {
	f = &filler{x: x, visit: visit, zeros: make([]datum.Total, len(x.stored)), keys: x.scratch.Create(), end: x.to, t: max(period, x.from), low: key}
	switch {
	case !x.result.Series: // one total, even of nothing
		f.t = min(f.t, f.end-1)
	case x.To == "":
		f.end = x.storedUntil()
	}
	if len(x.shownParts) == 0 {
		err = f.keys.Add(nil, nil)
	} else if x.from < f.end {
		err = f.findKeys()
	}
	f.reader = f.keys.Read(0)
	f.on = f.reader.Next()
	return f, err
}

// findKeys lists those of the whole range, by running the query without its series.
func (f *filler) findKeys() error {
	x := f.x
	_, last := x.period(f.end - 1)
	every, to, wanted, before := x.every, x.to, x.wanted, x.spent.Load()
	x.every, x.to, x.wanted, x.result.Series = bucket.Total, last, 0, false
	defer func() {
		x.every, x.to, x.wanted, x.result.Series = every, to, wanted, true
		x.fillWork = x.spent.Load() - before
	}()
	return cmp.Or(x.grow(2*scratch.Memory), x.eachGroup(x.from, nil, last, func(_ int64, key []byte, _ []datum.Total) error {
		return f.keys.Add(key, nil)
	}))
}

func (f *filler) visitGroup(period int64, key []byte, totals []datum.Total) error {
	if err := f.fillUpTo(period, key); err != nil {
		return err
	}
	return f.visit(period, key, totals)
}

// fillUpTo visits the missing rows before one that is not missing.
func (f *filler) fillUpTo(period int64, key []byte) error {
	for x := f.x; f.on && f.t < f.end; {
		start, end := x.zone.Span(x.every, f.t)
		for ; f.on; f.on = f.reader.Next() {
			order := cmp.Or(cmp.Compare(start, period), bytes.Compare(f.reader.Key, key))
			if order > 0 {
				return nil
			} else if order < 0 && bytes.Compare(f.reader.Key, f.low) >= 0 {
				if err := f.visit(start, f.reader.Key, f.zeros); err != nil {
					return err
				}
			}
		}
		if err := cmp.Or(f.reader.Err, x.ctx.Err()); err != nil {
			return err
		}
		f.t, f.low, f.reader = end, nil, f.keys.Read(0)
		f.on = f.reader.Next()
	}
	return f.reader.Err
}

// storedUntil returns the end of the last stored bucket of the finest size that has any.
func (x *execution) storedUntil() int64 {
	for _, size := range x.sizes {
		if start := x.bucketAtCursor(size, x.cursor.SeekBefore([]byte(size.String()+"0"))); start != bucket.Dusk && start >= x.cutoffs[size] {
			return x.rollup.Calendar.Ceil(size, start+1)
		}
	}
	return bucket.Dawn
}
