package recount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"counterd/base/block"
	"counterd/base/fault"
	"counterd/counters/bucket"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// rebuilt is what a rebuild makes of one rollup.
type rebuilt struct {
	note    rollup.Note
	cutoffs rules.Cutoffs
	// kept are the buckets that come from the old table. There, the counters
	// in fresh, which it never had, hold what history there is.
	kept  []Buckets
	fresh []string
	// partial are the buckets that lack events, and in which the old table had nothing to keep.
	partial []Buckets
}

// shownBuckets bounds the runs of buckets that a refusal lists.
const shownBuckets = 20

// divide works out what becomes of each rollup, given the holes in history, or refuses.
func (b *rebuild) divide(v *engine.View, holes []hole) (parts []rebuilt, err error) {
	var atStake []Buckets
	var obstacle error
	for i, r := range b.stream.Rules {
		part := rebuilt{note: rollup.Note{Rollup: r.Def, Stream: b.stream.UsedBy(r), Counters: map[string]rollup.CounterHistory{}}, cutoffs: b.cutoffs[i]}
		for _, c := range r.Cells {
			part.note.Counters[c.Name] = rollup.CounterHistory{Def: c.CounterDef, GapUntil: endOf(holes)}
		}
		if t, err := v.Table(r.Name); err == nil && rollup.IsRollup(t) && len(holes) > 0 {
			held, refusal, err := b.inherit(v, t, r, holes, &part)
			if err != nil {
				return nil, err
			}
			atStake, obstacle = append(atStake, held...), cmp.Or(obstacle, refusal)
		}
		part.partial = slices.DeleteFunc(uncoveredBuckets(r.Rollup, holes, part.cutoffs), func(run Buckets) bool {
			_, kept := slices.BinarySearchFunc(part.kept, run, func(a, b Buckets) int {
				return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.end, b.end))
			})
			return kept
		})
		parts = append(parts, part)
	}
	if len(atStake) > 0 && (obstacle != nil || !b.opts.KeepUncovered) {
		return nil, uncoveredError(atStake, obstacle)
	}
	return parts, nil
}

// inherit lets part keep an old table's uncovered buckets. It returns those that
// hold anything, and why they cannot be kept if they mean something else.
func (b *rebuild) inherit(v *engine.View, t *engine.Table, r *rules.Rule, holes []hole, part *rebuilt) (held []Buckets, refusal, err error) {
	old, err := rollup.Of(t)
	if err != nil {
		return nil, nil, err
	}
	cutoffs, err := old.CutoffsIn(v)
	if err != nil {
		return nil, nil, err
	}
	uncovered := uncoveredBuckets(old.Rollup, holes, cutoffs)
	if held, err = holdingCells(v, uncovered, t.Name); err != nil {
		return nil, nil, err
	}
	// A longer keep brings back only the buckets that are whole.
	until := endOf(holes)
	for _, size := range r.Sizes {
		if size != bucket.Total && cutoffs[size] > bucket.Dawn {
			part.cutoffs[size] = max(part.cutoffs[size], r.Calendar.Ceil(size, min(cutoffs[size], until)))
		}
	}
	if len(held) == 0 {
		return nil, nil, nil
	}

	inPlace := *r
	inPlace.Table = t.Name
	extent, err := rollup.ReadExtent(v, b.stream.Name)
	if err != nil {
		return nil, nil, err
	}
	next, err := rollup.NextNote(v, b.stream, &inPlace, extent, true)
	if rollup.IsRefusal(err) {
		return held, err, nil
	} else if err != nil {
		return nil, nil, err
	}
	part.note = next
	if part.kept, err = holdingCells(v, uncovered, t.Name, rollup.RejectedTable(t.Name)); err != nil {
		return nil, nil, err
	}
	for name, history := range part.note.Counters {
		_, known := old.History[name]
		switch {
		case history.StoppedAt != nil:
			history.StoppedAt = new(int64(-1)) // its covered buckets are gone, so it has a gap if it comes back
		case known:
			history.GapUntil = min(history.GapUntil, until)
		default:
			history.GapUntil, part.fresh = until, append(part.fresh, name)
		}
		part.note.Counters[name] = history
	}
	return held, nil, nil
}

// holdingCells returns the runs in which any of some tables has a cell.
func holdingCells(v *engine.View, runs []Buckets, tables ...string) (held []Buckets, err error) {
	cursors := make([]*engine.Cursor, len(tables))
	for i, table := range tables {
		if cursors[i], err = owned.Cursor(v, table); err != nil {
			return nil, err
		}
		defer cursors[i].Close()
	}
	for _, run := range runs {
		start, end := run.rows()
		if slices.ContainsFunc(cursors, func(cursor *engine.Cursor) bool {
			cursor.Within([]byte(start), []byte(end))
			found := cursor.First()
			err = cmp.Or(err, cursor.Err())
			return found
		}) {
			held = append(held, run)
		}
	}
	return held, err
}

func uncoveredError(runs []Buckets, obstacle error) error {
	var text strings.Builder
	text.WriteString("nothing was changed, since the sources no longer cover these buckets:\n")
	for _, run := range runs[:min(len(runs), shownBuckets)] {
		fmt.Fprintf(&text, "  %s\n", run)
	}
	if more := len(runs) - shownBuckets; more > 0 {
		fmt.Fprintf(&text, "  and %d more runs of buckets\n", more)
	}
	if slices.ContainsFunc(runs, func(run Buckets) bool {
		return slices.ContainsFunc(run.holes, func(h hole) bool { return h.Source == event.SourceFile })
	}) {
		text.WriteString("Name the imported files with --file, if you have them. ")
	}
	if edit, ok := errors.AsType[*rules.DefinitionError](obstacle); ok {
		return fault.Precondition.Errorf("%sThe buckets cannot be kept, since %s has changed. Leave that as it was, and give the changed rollup or counter a new name: "+
			"a recount fills that in as far as the sources go", text.String(), strings.Join(edit.Path, "."))
	}
	return fault.Precondition.Errorf("%sAdd --keep-uncovered to keep the buckets as they are and recount the rest", text.String())
}

// SetAside decides which buckets are kept, or refuses. It empties those in the
// scratch tables, which from now on get only live events there.
func (b *rebuild) SetAside() (err error) {
	if err := b.flushLive(); err != nil {
		return err
	}
	if b.aside, err = b.e.View(); err != nil {
		return err
	}
	if b.parts, err = b.divide(b.aside, b.holes); err != nil {
		return err
	}
	var deletes []engine.Op
	for i, r := range b.stream.Rules {
		for _, run := range b.parts[i].kept {
			start, end := run.rows()
			deletes = rollup.DeleteRows(deletes, r, start, end)
		}
	}
	return b.write(deletes)
}

// Restore fills the buckets that were set aside. It returns them, and those that lack events.
func (b *rebuild) Restore(ctx context.Context) (kept, partial []Buckets, err error) {
	defer b.aside.Close()
	for i, r := range b.stream.Rules {
		part := &b.parts[i]
		kept, partial = append(kept, part.kept...), append(partial, part.partial...)
		if len(part.kept) > 0 {
			all := func([]byte) bool { return true }
			err = errors.Join(b.copyCells(ctx, r.Name, r.Table, len(r.Def.By), part.kept, all), b.copyCells(ctx, rollup.RejectedTable(r.Name), rollup.RejectedTable(r.Table), 0, part.kept, all))
		}
		if err == nil && len(part.fresh) > 0 {
			err = b.copyCells(ctx, r.Table, r.Table, len(r.Def.By), part.kept, func(counter []byte) bool { return slices.Contains(part.fresh, string(counter)) })
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return kept, partial, nil
}

// copyCells merges some counters of some buckets into a table, from one as it was when they were set aside.
// Its rows have so many fields after the bucket.
func (b *rebuild) copyCells(ctx context.Context, from, to string, fields int, runs []Buckets, wanted func(counter []byte) bool) error {
	cursor, err := owned.Cursor(b.aside, from)
	if err != nil {
		return err
	}
	defer cursor.Close()
	for _, run := range runs {
		start, end := run.rows()
		cursor.Within([]byte(start), []byte(end))
		for more := cursor.First(); more && err == nil; {
			err = cmp.Or(ctx.Err(), owned.Add(b.e, to, b.stream.Name, func(out *block.Builder) {
				for size := 0; more && size < b.opts.Memory.worker; more = cursor.Next() {
					if wanted(cursor.Qualifier) {
						out.Row(cursor.Row, fields)
						out.Add(out.Column(string(cursor.Qualifier)), cursor.Value)
						size += len(cursor.Row) + len(cursor.Value.Data)
					}
				}
			}))
		}
	}
	return cmp.Or(err, cursor.Err())
}
