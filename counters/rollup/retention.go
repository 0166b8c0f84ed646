package rollup

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"counterd/base/clock"
	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/engine"
)

func cutoffsKey(table string) string { return "expired/" + table }

// CutoffsState returns the record that stores a table's cutoffs.
func CutoffsState(table string, c rules.Cutoffs) engine.State {
	return engine.JSONState(cutoffsKey(table), c)
}

func storedCutoffs(v *engine.View, table string) (rules.Cutoffs, error) {
	stored := rules.KeepAll
	err := v.ReadJSON(cutoffsKey(table), &stored)
	return stored, err
}

// CutoffsIn returns what has expired in a view, whether or not it has been deleted yet.
func (r *Stored) CutoffsIn(v *engine.View) (rules.Cutoffs, error) {
	stored, err := storedCutoffs(v, r.Name)
	if r.Retired {
		return stored, err
	}
	return r.CutoffsAt(stored, v.Time().Passed), err
}

// Retention deletes the expired buckets of one stream's rollups. Any goroutine may call Oldest and Reach.
type Retention struct {
	e      *engine.Engine
	stream *rules.Stream
	// Cutoffs are the stored ones, by rule.
	Cutoffs []rules.Cutoffs
	oldest  []atomic.Int64
	// reached is a Unix second after the time of every event so far.
	reached clock.HighWater
}

// NewRetention returns that of a stream whose plan has been applied.
func NewRetention(e *engine.Engine, v *engine.View, s *rules.Stream, extent Extent) (*Retention, error) {
	k := &Retention{e: e, stream: s, oldest: make([]atomic.Int64, len(s.Rules))}
	k.reached.Raise(extent.Until)
	for _, r := range s.Rules {
		stored, err := storedCutoffs(v, r.Table)
		if err != nil {
			return nil, err
		}
		k.Cutoffs = append(k.Cutoffs, stored)
	}
	k.Refuse(v.Time())
	return k, nil
}

// Oldest returns the first second that any size of a rule keeps.
func (k *Retention) Oldest(rule int) int64 { return k.oldest[rule].Load() }

// Reach notes an event's time, in Unix milliseconds, or zero for none.
func (k *Retention) Reach(eventTime int64) {
	if eventTime != 0 {
		k.reached.Raise(eventTime/1000 + 1)
	}
}

// Expire deletes the buckets that are due.
func (k *Retention) Expire(now clock.Reading) (err error) {
	for i, r := range k.stream.Rules {
		err = errors.Join(err, k.expire(i, r, now))
	}
	k.Refuse(now)
	return err
}

// Refuse moves Oldest on as Expire does, but deletes nothing and leaves the Cutoffs as they are.
func (k *Retention) Refuse(now clock.Reading) {
	for i, r := range k.stream.Rules {
		k.oldest[i].Store(r.CutoffsAt(k.Cutoffs[i], now.Passed).Oldest(r.Sizes))
	}
}

// expire deletes a rule's buckets that are due.
func (k *Retention) expire(rule int, r *rules.Rule, now clock.Reading) error {
	stored := k.Cutoffs[rule]
	if !now.InDoubt() && slices.Max(stored[:]) > now.Now/1000 {
		return k.reopen(rule, r, now)
	}
	due, cutoffs := r.CutoffsAt(stored, now.Passed), stored
	var deletes []engine.Op
	for _, size := range r.Sizes {
		// No event has come for later buckets, so they stay open in case the clock is wrong.
		if reached := k.reached.Load(); reached != 0 && !now.OnTrial && due[size] > stored[size] {
			cutoffs[size] = max(stored[size], min(due[size], r.Calendar.Ceil(size, reached)))
		}
		if cutoffs[size] != stored[size] {
			deletes = DeleteRows(deletes, r, size.String()+"/", r.BucketName(size, cutoffs[size]))
		}
	}
	if cutoffs != stored {
		if err := k.storeCutoffs(rule, r, cutoffs, &engine.Batch{Writes: owned.Writes(deletes)}); err != nil {
			return err
		}
	}
	return nil
}

// reopen lets a rule count again whose present buckets have expired, by a clock
// that was far ahead. What that has deleted is a gap until the rollup is recounted.
func (k *Retention) reopen(rule int, r *rules.Rule, now clock.Reading) error {
	v, err := k.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	gaps, err := ReadGaps(v, r.Table)
	if err != nil {
		return err
	}
	gaps.DeletedUntil = max(k.reached.Load(), now.Now/1000+1)
	cutoffs := r.CutoffsAt(rules.KeepAll, now.Passed)
	for size, stored := range k.Cutoffs[rule] {
		cutoffs[size] = min(cutoffs[size], stored)
	}
	if err := k.storeCutoffs(rule, r, cutoffs, &engine.Batch{State: []engine.State{gaps.State(r.Table)}}); err != nil {
		return err
	}
	slog.Error("a clock that was far ahead has deleted buckets; counting goes on, and `counterd recount` brings them back", "rollup", r.Name)
	return k.expire(rule, r, now)
}

func (k *Retention) storeCutoffs(rule int, r *rules.Rule, cutoffs rules.Cutoffs, with *engine.Batch) error {
	with.Owner, with.State = owned.Owner(k.stream.Name), append(with.State, CutoffsState(r.Table, cutoffs))
	_, err := k.e.Commit(with)
	if err == nil {
		k.Cutoffs[rule] = cutoffs
	}
	return err
}

// DeleteRows appends the operations that delete a range of a rule's buckets, with their rejects.
func DeleteRows(ops []engine.Op, r *rules.Rule, start, end string) []engine.Op {
	for _, table := range Tables(r) {
		ops = append(ops, engine.Op{Kind: engine.OpDeleteRange, Table: table, Row: start, End: end})
	}
	return ops
}
