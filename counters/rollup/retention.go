package rollup

import (
	"errors"
	"log/slog"
	"maps"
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
	ret := &Retention{e: e, stream: s, oldest: make([]atomic.Int64, len(s.Rules))}
	ret.reached.Raise(extent.Until)
	for _, r := range s.Rules {
		stored, err := storedCutoffs(v, r.Table)
		if err != nil {
			return nil, err
		}
		ret.Cutoffs = append(ret.Cutoffs, stored)
	}
	ret.AdvanceOldest(v.Time())
	return ret, nil
}

// Oldest returns the first second that any size of a rule keeps.
func (ret *Retention) Oldest(rule int) int64 { return ret.oldest[rule].Load() }

// Reach notes an event's time, in Unix milliseconds, or zero for none.
func (ret *Retention) Reach(eventTime int64) {
	if eventTime != 0 {
		ret.reached.Raise(eventTime/1000 + 1)
	}
}

// Expire deletes the buckets that are due.
func (ret *Retention) Expire(now clock.Reading) (err error) {
	for i, r := range ret.stream.Rules {
		err = errors.Join(err, ret.expire(i, r, now))
	}
	ret.AdvanceOldest(now)
	return err
}

// AdvanceOldest moves Oldest on as Expire does, but deletes nothing and leaves the Cutoffs as they are.
func (ret *Retention) AdvanceOldest(now clock.Reading) {
	for i, r := range ret.stream.Rules {
		ret.oldest[i].Store(r.CutoffsAt(ret.Cutoffs[i], now.Passed).Oldest(r.Sizes))
	}
}

// expire deletes a rule's buckets that are due.
func (ret *Retention) expire(rule int, r *rules.Rule, now clock.Reading) error {
	stored := ret.Cutoffs[rule]
	if !now.InDoubt() && slices.Max(stored[:]) > now.Now/1000 {
		return ret.reopen(rule, r, now)
	}
	if now.OnTrial {
		return nil
	}
	due := dueCutoffs(r.Rollup, stored, now, ret.reached.Load())
	var deletes []engine.Op
	for _, size := range r.Sizes {
		if due[size] != stored[size] {
			deletes = DeleteRows(deletes, r, size.String()+"/", r.BucketName(size, due[size]))
		}
	}
	if len(deletes) == 0 {
		return nil
	}
	return ret.storeCutoffs(rule, r, due, &engine.Batch{Writes: owned.Writes(deletes)})
}

// dueCutoffs advances stored cutoffs to the present. Buckets after reached, for
// which no event has come, stay open in case the clock is wrong.
func dueCutoffs(r *rules.Rollup, stored rules.Cutoffs, now clock.Reading, reached int64) rules.Cutoffs {
	due := r.CutoffsAt(stored, now.Passed)
	for _, size := range r.Sizes {
		if reached == 0 || due[size] == stored[size] {
			due[size] = stored[size]
		} else {
			due[size] = max(stored[size], min(due[size], r.Calendar.Ceil(size, reached)))
		}
	}
	return due
}

// keepExpired stores the cutoffs of a rollup whose `keep` is being changed. Buckets that
// have expired but are not deleted yet lack late events, so a longer one must not show them again.
func keepExpired(draft *engine.Draft, v *engine.View, r *rules.Rule, extent Extent) error {
	t, err := v.Table(r.Table)
	if err != nil {
		return nil // the rollup is new
	}
	old, err := Of(t)
	if err != nil || old.Retired || maps.Equal(old.Def.Keep, r.Def.Keep) {
		return err
	}
	stored, err := storedCutoffs(v, r.Table)
	if due := dueCutoffs(old.Rollup, stored, v.Time(), extent.Until); due != stored {
		draft.SetState(CutoffsState(r.Table, due))
	}
	return err
}

// reopen lets a rule count again whose present buckets have expired, by a clock
// that was far ahead. What that has deleted is a gap until the rollup is recounted.
func (ret *Retention) reopen(rule int, r *rules.Rule, now clock.Reading) error {
	v, err := ret.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	gaps, err := ReadGaps(v, r.Table)
	if err != nil {
		return err
	}
	gaps.DeletedUntil = max(ret.reached.Load(), now.Now/1000+1)
	cutoffs := r.CutoffsAt(rules.KeepAll, now.Passed)
	for size, stored := range ret.Cutoffs[rule] {
		cutoffs[size] = min(cutoffs[size], stored)
	}
	if err := ret.storeCutoffs(rule, r, cutoffs, &engine.Batch{State: []engine.State{gaps.State(r.Table)}}); err != nil {
		return err
	}
	slog.Error("a clock that was far ahead has deleted buckets; counting goes on, and `counterd recount` brings them back", "rollup", r.Name)
	return ret.expire(rule, r, now)
}

func (ret *Retention) storeCutoffs(rule int, r *rules.Rule, cutoffs rules.Cutoffs, with *engine.Batch) error {
	with.Owner, with.State = owned.Owner(ret.stream.Name), append(with.State, CutoffsState(r.Table, cutoffs))
	_, err := ret.e.Commit(with)
	if err == nil {
		ret.Cutoffs[rule] = cutoffs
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
