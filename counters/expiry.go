package counters

import (
	"log/slog"
	"slices"

	"counterd/base/clock"
	"counterd/counters/bucket"
	"counterd/engine"
)

// cutoffs holds, for each size, the start of the oldest bucket kept.
//
// Invariant: no bucket before a stored cutoff is written, the cutoff is committed
// with the delete of those buckets, and it goes back only with a gap. Otherwise a late
// event, a longer `keep` or a clock put back would revive a bucket with part of its count.
type cutoffs [bucket.Total + 1]int64

func cutoffsKey(table string) string { return "expired/" + table }

var noCutoffs = func() (none cutoffs) {
	for size := range none {
		none[size] = bucket.Dawn
	}
	return none
}()

func storedCutoffs(v *engine.View, table string) (cutoffs, error) {
	marks := noCutoffs
	err := readState(v, cutoffsKey(table), &marks)
	return marks, err
}

// cutoffsAt advances stored marks to a time in Unix milliseconds.
func (r *Rollup) cutoffsAt(marks cutoffs, now int64) cutoffs {
	for _, size := range r.Sizes {
		if keep := r.Def.Keep[size.String()]; keep > 0 && !r.Retired {
			marks[size] = max(marks[size], r.Calendar.Floor(size, (now-keep.Milliseconds())/1000))
		}
	}
	return marks
}

// cutoffsIn returns what has expired in a view, whether or not it has been deleted yet.
func (r *Rollup) cutoffsIn(v *engine.View, table string) (cutoffs, error) {
	marks, err := storedCutoffs(v, table)
	return r.cutoffsAt(marks, v.Time().Passed), err
}

func (c cutoffs) oldest(sizes []bucket.Size) int64 {
	oldest := int64(bucket.Dusk)
	for _, size := range sizes {
		oldest = min(oldest, c[size])
	}
	return oldest
}

// oldestAt returns the first second that the rollup's `keep` allows at a time in Unix milliseconds.
func (r *Rollup) oldestAt(now int64) int64 { return r.cutoffsAt(noCutoffs, now).oldest(r.Sizes) }

// expire deletes a rule's buckets that are due.
func (w *Writer) expire(rule int, r *Rule, now clock.Reading) error {
	stored := w.cutoffs[rule]
	if !now.InDoubt() && slices.Max(stored[:]) > now.Now/1000 {
		return w.reopen(rule, r, now)
	}
	due, marks := r.cutoffsAt(stored, now.Passed), stored
	var deletes []engine.Op
	for _, size := range r.Sizes {
		// No event has come for later buckets, so they stay open in case the clock is wrong.
		if reached := w.reached.Load(); reached != 0 && !now.OnTrial && due[size] > stored[size] {
			marks[size] = max(stored[size], min(due[size], r.Calendar.Ceil(size, reached)))
		}
		if marks[size] != stored[size] {
			deletes = r.deleteRows(deletes, size.String()+"/", r.bucketName(size, marks[size]))
		}
	}
	if marks != stored {
		if err := w.storeCutoffs(rule, r, marks, &engine.Batch{Writes: writesOf(deletes)}); err != nil {
			return err
		}
	}
	w.oldest[rule].Store(due.oldest(r.Sizes))
	return nil
}

// reopen lets a rule count again whose present buckets have expired, by a clock
// that was far ahead. What that has deleted is a gap until the rollup is recounted.
func (w *Writer) reopen(rule int, r *Rule, now clock.Reading) error {
	v, err := w.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	gaps, err := readGaps(v, r.Table)
	if err != nil {
		return err
	}
	gaps.DeletedUntil = max(w.reached.Load(), now.Now/1000+1)
	marks := r.cutoffsAt(noCutoffs, now.Passed)
	for size, stored := range w.cutoffs[rule] {
		marks[size] = min(marks[size], stored)
	}
	if err := w.storeCutoffs(rule, r, marks, &engine.Batch{State: []engine.State{gaps.state(r.Table)}}); err != nil {
		return err
	}
	slog.Error("a clock that was far ahead has deleted buckets; counting goes on, and `counterd recount` brings them back", "rollup", r.Name)
	return w.expire(rule, r, now)
}

func (w *Writer) storeCutoffs(rule int, r *Rule, marks cutoffs, with *engine.Batch) error {
	with.Owner, with.State = Owner(w.stream.Name), append(with.State, marks.state(r.Table))
	_, err := w.e.Commit(with)
	if err == nil {
		w.cutoffs[rule] = marks
	}
	return err
}

func (c cutoffs) state(table string) engine.State {
	return engine.State{Key: cutoffsKey(table), Value: []byte(toJSON(c))}
}

// deleteRows appends the operations that delete a range of a rule's buckets, with their rejects.
func (r *Rule) deleteRows(ops []engine.Op, start, end string) []engine.Op {
	for _, table := range r.tables() {
		ops = append(ops, engine.Op{Kind: engine.OpDeleteRange, Table: table, Row: start, End: end})
	}
	return ops
}
