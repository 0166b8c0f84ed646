package query

import (
	"bytes"
	"cmp"

	"golang.org/x/sync/errgroup"

	"counterd/base/datum"
	"counterd/counters/bucket"
	"counterd/engine/scratch"
)

// A query is answered in slices, each of which has all the rows of its groups: some
// periods or, if a key is the start of its rows, a range of the keys of one period.
// A slice grows while it stays small, so the first rows come soon and little is held.

const (
	firstQuota  = 2
	mostPeriods = 4096
	mostGrowth  = 64
)

// eachRow visits the query's rows in order of period and key, from one on.
func (x *execution) eachRow(period int64, key []byte, visit groupVisitor) error {
	if _, end := x.zone.Span(x.every, period); end <= x.from {
		key = nil // its period has expired since the last page
	}
	if !x.Fill && (x.result.Series || len(x.shownParts) > 0) {
		return x.eachGroup(period, key, x.to, visit)
	}
	f, err := x.newFiller(period, key, visit)
	defer f.keys.Remove()
	if err == nil {
		err = x.eachGroup(period, key, f.end, f.visitGroup)
	}
	if err == nil {
		err = f.fillUpTo(bucket.Dusk, nil)
	}
	return err
}

// eachGroup visits those rows that have been counted, before a time.
func (x *execution) eachGroup(t int64, low []byte, end int64, visit groupVisitor) error {
	var spans []span
	periods, quota := 1, min(1+x.sliceMemory>>20, firstQuota)
	for t = max(t, x.from); t < end; {
		if len(low) > 0 {
			periods = 1
		}
		until := t
		spans = spans[:0]
		for n := 0; n < periods && until < end; n++ {
			var from int64
			from, until = x.period(until)
			covering, err := x.coverPeriod(from, until)
			if err != nil && n > 0 {
				until = from // the rows before it may be all that is asked for
				break
			} else if err != nil {
				return err
			}
			spans = joinSpans(spans, covering)
		}
		cutAfter := 0
		if periods == 1 {
			cutAfter = quota
		}
		high, growth, err := x.eachInSlice(spans, low, cutAfter, visit)
		if err != nil {
			return err
		}
		if high != nil || len(low) > 0 {
			quota = max(1, int(min(float64(quota)*growth, 1<<20)))
		} else {
			periods = max(1, min(int(float64(periods)*growth), mostPeriods))
		}
		if low = high; high == nil {
			if t = until; x.empty && t < end {
				t = max(t, x.zone.Floor(x.every, x.nextStored(t)))
			}
		}
	}
	return x.source.reader.Err()
}

// joinSpans appends spans, each as a part of the last one of its size if they meet.
func joinSpans(spans, more []span) []span {
	for _, next := range more {
		at := len(spans) - 1
		for at >= 0 && spans[at].size != next.size {
			at--
		}
		if at >= 0 && spans[at].to == next.from {
			spans[at].to = next.to
		} else {
			spans = append(spans, next)
		}
	}
	return spans
}

// eachInSlice visits the groups of some spans from a key on. With a quota it may end before
// another key, which it returns. It also returns how many times as large the next slice should be.
func (x *execution) eachInSlice(spans []span, low []byte, quota int, visit groupVisitor) (high []byte, growth float64, err error) {
	rows := make([]spanRows, len(spans))
	for i, s := range spans {
		rows[i] = s.rows(x.rollup)
	}
	if x.leading && len(x.keyFields) > 0 {
		x.source.start(rows, low, quota)
	} else { // a range of keys is no range of rows
		x.source.start(rows, nil, 0)
	}
	if err := x.addUpSlice(); err != nil {
		return nil, 0, err
	}
	if x.source.high != nil {
		high = append([]byte{'/'}, x.source.high...)
	}
	all, size, count, spilled := make([]*groups, len(x.workers)), 0, 0, 0
	for i, w := range x.workers {
		all[i], size, count, spilled = &w.groups, size+w.size(), count+w.table.Count, spilled+w.spilled
	}
	growth = min(mostGrowth, float64(x.sliceMemory)/float64(size+1))
	if x.wanted > 0 {
		growth = min(growth, float64(x.wanted)/float64(count+1))
	}
	x.unvisited, x.empty = count+spilled, count+spilled == 0
	visitInRange := func(period int64, key []byte, totals []datum.Total) error {
		// Rows that were added before high was lowered are left to the next slice.
		if x.unvisited--; bytes.Compare(key, low) < 0 || high != nil && bytes.Compare(key, high) >= 0 {
			return nil
		}
		return visit(period, key, totals)
	}
	if spilled == 0 {
		err = eachInMemory(all, visitInRange)
	} else {
		growth, err = 1.0/16, x.eachSpilled(all, visitInRange)
	}
	for _, g := range all {
		g.reset()
	}
	x.unvisited = 0
	return high, growth, err
}

func (x *execution) eachSpilled(all []*groups, visit groupVisitor) (err error) {
	var files scratch.Sorted
	defer files.Remove()
	largest := 0
	for _, g := range all {
		err = cmp.Or(err, g.spill(x.scratch))
		files, largest = append(files, g.files...), max(largest, g.largest)
		*g = groups{table: newGroups().table, width: g.width}
	}
	// The merge takes over the workers' memory.
	if more := files.MergeMemory(largest) + x.groupSets - x.groups; more > 0 && err == nil {
		x.groups, err = x.groups+more, x.grow(int64(more))
	}
	if err != nil {
		return err
	}
	return eachInFiles(x.ctx, &files, len(x.stored), visit)
}

// helpAfter is the work after which a slice is worth the other cores.
const helpAfter = 60_000

// addUpSlice has the workers add up all of the source's blocks.
func (x *execution) addUpSlice() error {
	var helpers errgroup.Group
	before, helping := x.spent.Load(), 0
	err := x.workers[0].run(func() {
		if helping+1 >= x.mostWorkers || x.spent.Load()-before <= helpAfter<<helping {
			return
		}
		if helping+1 == len(x.workers) {
			if !x.holdWorker() {
				return
			}
			x.newWorker()
		}
		helping++
		w := x.workers[helping]
		helpers.Go(func() error { return w.run(func() {}) })
	})
	return cmp.Or(helpers.Wait(), err, x.source.reader.Err(), x.ctx.Err())
}

// nextStored returns a time that no stored event from t on comes before.
func (x *execution) nextStored(t int64) int64 {
	next := int64(bucket.Dusk)
	for _, size := range x.sizes {
		next = min(next, x.storedFrom(size, t))
	}
	return next
}
