package recount

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"counterd/counters/bucket"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// audit checks one instant of a rollup against a [replay] of its history.
type audit struct {
	*replay
	view   *engine.View
	rollup *rollup.Stored
	table  *engine.Table
}

// newAudit starts the audit of a rollup of a running stream, as it is in a view
// that must stay open.
func newAudit(e *engine.Engine, v *engine.View, s *rules.Stream, name string, memory jobMemory) (a *audit, err error) {
	a = &audit{view: v}
	if a.rollup, a.table, err = rollup.Find(v, name); err != nil {
		return nil, err
	}
	cutoffs, err := a.rollup.CutoffsIn(v)
	if err != nil {
		return nil, err
	}
	if a.replay, err = newReplay(e, v, s.Def, []*rules.Rule{{Rollup: a.rollup.Rollup}}, memory); err != nil {
		return nil, err
	}
	a.cutoffs = []rules.Cutoffs{cutoffs}
	return a, nil
}

// Oldest returns the start of the oldest bucket that the rollup may still hold.
func (a *audit) Oldest() time.Time { return time.Unix(a.cutoffs[0].Oldest(a.rollup.Sizes), 0) }

// Findings are what an audit has found. Cells that have expired are left out.
type Findings struct {
	// Checked counts the cells that were compared, Differing those among them
	// that differ, and Unchecked the stored cells that could not be.
	Checked, Differing, Unchecked int64
	// Differences are the first of those that differ.
	Differences []Difference
	// Uncovered are the buckets that could not be checked.
	Uncovered []Buckets
	// Notes tell of the counters that could not be checked before some time, and of edits that may explain differences.
	Notes []string
}

// Difference is a cell that is not what its events add up to. A nil value is no cell.
type Difference struct {
	Row, Counter      string
	Stored, Recounted *string
}

// maxListedBytes bounds the rows of the differences that an audit lists.
const maxListedBytes = 2 << 20

// Compare ends the audit once all history has been added, and lists up to limit differences.
func (a *audit) Compare(ctx context.Context, limit int) (*Findings, error) {
	if err := a.past.flush(); err != nil {
		return nil, err
	}
	v, err := a.e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	recounted, err := owned.Cursor(v, a.stream.Rules[0].Table)
	if err != nil {
		return nil, err
	}
	stored, err := a.view.Cursor(a.table)
	if err != nil {
		return nil, err
	}
	holes := a.findHoles(a.past.coverage, true)
	f := &Findings{Uncovered: uncoveredBuckets(a.rollup.Rollup, holes, a.cutoffs[0])}
	scope := auditScope{audit: a, uncovered: f.Uncovered, gaps: map[string]int64{}}
	listed := 0
	moreStored, moreRecounted := stored.First(), recounted.First()
	for n := 0; (moreStored || moreRecounted) && (n%4096 != 0 || ctx.Err() == nil); n++ {
		// order is negative for a cell that is only stored, and positive for one only recounted.
		order, cell := -1, &stored.Cell
		if !moreStored {
			order = 1
		} else if moreRecounted {
			order = cmp.Or(bytes.Compare(stored.Row, recounted.Row), bytes.Compare(stored.Qualifier, recounted.Qualifier))
		}
		if order > 0 {
			cell = &recounted.Cell
		}
		switch standing := scope.of(cell); {
		case standing == checkable:
			f.Checked++
			if order != 0 || stored.Value.Kind != recounted.Value.Kind || !bytes.Equal(stored.Value.Data, recounted.Value.Data) {
				if f.Differing++; len(f.Differences) < limit && listed < maxListedBytes {
					listed += len(cell.Row)
					f.Differences = append(f.Differences, Difference{string(cell.Row), string(cell.Qualifier),
						valueIf(order <= 0, stored), valueIf(order >= 0, recounted)})
				}
			}
		case standing == uncheckable && order <= 0:
			f.Unchecked++
		}
		if order <= 0 {
			moreStored = stored.Next()
		}
		if order >= 0 {
			moreRecounted = recounted.Next()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(scope.gaps)) {
		f.Notes = append(f.Notes, fmt.Sprintf("counter %q is known to lack events before %s", name, rules.TimeText(scope.gaps[name]*1000)))
	}
	for _, name := range slices.Sorted(maps.Keys(a.rollup.History)) {
		if h := a.rollup.History[name]; f.Differing > 0 && (h.GapUntil != 0 || h.StoppedAt != nil) && !rules.SameJSON(h.Def, rules.CounterDef{Name: name}) {
			f.Notes = append(f.Notes, fmt.Sprintf("counter %q was added or removed along the way. A value that it cannot read rejects "+
				"the event for the whole rollup, so that may explain differences in other counters", name))
		}
	}
	if a.formerUntil != 0 && (f.Differing > 0 || slices.ContainsFunc(holes, func(h hole) bool { return h.missing < 0 })) {
		f.Notes = append(f.Notes, formerReadingNote)
	}
	return f, cmp.Or(stored.Err(), recounted.Err(), ctx.Err())
}

func valueIf(present bool, cursor *engine.Cursor) *string {
	if !present {
		return nil
	}
	return new(cursor.Value.String())
}

// standing is whether an audit can check a cell.
type standing uint8

const (
	checkable standing = iota
	uncheckable
	// irrelevant cells have expired, or belong to a counter that has been removed.
	irrelevant
)

type auditScope struct {
	*audit
	uncovered []Buckets // in order of size and time
	// gaps has the ends of the gaps that cells have fallen in, by counter.
	gaps map[string]int64

	// Cells come in runs on one bucket, so the last is kept.
	bucket   string
	start    int64
	standing standing
}

func (s *auditScope) of(cell *engine.Cell) standing {
	if s.bucket == "" || !bytes.HasPrefix(cell.Row, []byte(s.bucket)) {
		size, start, err := s.rollup.ParseBucket(string(cell.Row))
		if err != nil {
			return checkable // and wrong, since no event makes such a row
		}
		s.bucket, s.start, s.standing = string(cell.Row[:bucket.NameLen(size)]), start, s.ofBucket(size, start)
	}
	history := s.rollup.History[string(cell.Qualifier)]
	switch {
	case history.StoppedAt != nil:
		return irrelevant
	case s.standing == checkable && history.GapUntil != 0 && s.start < history.GapUntil:
		s.gaps[history.Def.Name] = history.GapUntil
		return uncheckable
	}
	return s.standing
}

func (s *auditScope) ofBucket(size bucket.Size, start int64) standing {
	at := sort.Search(len(s.uncovered), func(i int) bool {
		b := &s.uncovered[i]
		return b.size > size || b.size == size && b.end > start
	})
	switch {
	case start < s.cutoffs[0][size]:
		return irrelevant
	case at < len(s.uncovered) && s.uncovered[at].size == size && s.uncovered[at].start <= start:
		return uncheckable
	}
	return checkable
}
