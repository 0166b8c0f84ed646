package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
	"counterd/base/fault"
)

// sweeper gives back the space of expired cells, deleted ranges and dropped
// families, which reads have already stopped showing.
//
// A sweep walks a whole table. The next is due after fifty times as long as this
// one spent on the cells that it kept, so a table with little to expire costs little.
// Where much expires, or soon will, sweeps are also paced by the writes, as Go paces its collector:
// each new cell is a debt, which passing two cells repays, and a writer that
// finds the debt too high sweeps too. So the stored cells stay within a few times
// the live ones at any rate of writes.
type sweeper struct {
	e *Engine
	// mu is held to sweep a part of a table. It comes before all other locks.
	mu       sync.Mutex
	requests tableSweep
	// blocksDue is when deleted blocks may next be compacted.
	blocksDue time.Time
}

// tableSweep is the sweeper's state for one table.
type tableSweep struct {
	// At half of maxDebt a sweep is due, and above it writers assist. Zero means no pacing.
	debt, maxDebt atomic.Int64

	// The rest belongs to sweeper.mu.
	table *Table // as it was when the sweep began; nil between sweeps
	from  []byte
	tally sweepTally
	due   time.Time
	// finished counts the sweeps.
	finished int

	// removedBytes counts from the last compaction, and keptBytes is of the last sweep.
	removedBytes, keptBytes int
	compactionDue           time.Time
}

// sweepTally is what a sweep has seen so far.
type sweepTally struct {
	kept, removed, keptBytes int
	// expiring counts the kept cells that have under a minute to live.
	expiring int
	walking  time.Duration
}

// maxDebt returns the pace that suits what has been seen.
func (t *sweepTally) maxDebt() int64 {
	if t.removed+t.expiring < t.kept/16 {
		return 0
	}
	return int64(t.kept/2 + minMaxDebt)
}

// minMaxDebt lets a small table take a burst of new cells without assisting.
const minMaxDebt = 20_000

func (s *sweeper) of(t *Table) *tableSweep {
	if t == requests {
		return &s.requests
	}
	return &t.gate.sweep
}

// charge adds a commit's new cells to the debts of their tables, and returns the
// tables that are then behind. A put reads nothing, so it always counts as new.
func (s *sweeper) charge(slots []slot) (behind []*Table) {
	var created int64
	for i := range slots {
		slot := &slots[i]
		if slot.dirty && slot.kind != 0 && !slot.existed && slot.family.TTL > 0 {
			created++
		}
		if created == 0 || i+1 < len(slots) && slots[i+1].table == slot.table {
			continue
		}
		if sweep := s.of(slot.table); sweep.maxDebt.Load() > 0 && sweep.debt.Add(created) > sweep.maxDebt.Load() {
			behind = append(behind, slot.table)
		}
		created = 0
	}
	return behind
}

// owes reports whether the debt is over one part in so many of the most allowed.
func (w *tableSweep) owes(parts int64) bool {
	limit := w.maxDebt.Load()
	return limit > 0 && w.debt.Load() > limit/parts
}

// assist sweeps until a table is no longer behind. The caller holds no lock.
func (s *sweeper) assist(t *Table) {
	sweep := s.of(t)
	for more := true; more; { // the next periodic sweep reports an error
		more, _ = s.step(t, func() bool { return sweep.owes(1) })
	}
}

// sweepPeriod returns the least time between a table's sweeps: a tenth of its
// shortest TTL, or a minute. It also reports whether the table needs them.
func (t *Table) sweepPeriod() (period time.Duration, needed bool) {
	period, needed = time.Minute, t.unswept
	for _, f := range t.Families {
		if f.TTL > 0 {
			period, needed = min(period, f.TTL/10), true
		}
	}
	return period, needed
}

func (s *sweeper) sweepDue(ctx context.Context) {
	s.reclaim(ctx)
	for _, t := range append(s.e.Tables(), requests) {
		err := s.sweepIfDue(ctx, t)
		if err == nil && ctx.Err() == nil {
			err = s.compactSwept(ctx, t)
		}
		if err != nil && ctx.Err() == nil && fault.KindOf(err) == fault.Internal {
			s.e.opts.Logger.Error("cannot remove expired cells", "table", t.Name, "error", err)
		}
	}
}

// sweepIfDue ends the table's sweep if one is under way, or else makes one if it is due.
func (s *sweeper) sweepIfDue(ctx context.Context, t *Table) (err error) {
	if _, needed := t.sweepPeriod(); !needed {
		return nil
	}
	sweep := s.of(t)
	s.mu.Lock()
	more, finished := sweep.table != nil || !time.Now().Before(sweep.due) || sweep.owes(2), sweep.finished
	s.mu.Unlock()
	for more && ctx.Err() == nil {
		more, err = s.step(t, func() bool { return sweep.finished == finished })
	}
	return err
}

// step sweeps the next part of a table if wanted says so, and reports whether it has.
func (s *sweeper) step(t *Table, wanted func() bool) (swept bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !wanted() {
		return false, nil
	}
	sweep := s.of(t)
	if sweep.table == nil || !sweep.table.sameCells(t) {
		sweep.table, sweep.from, sweep.tally = t, appendTableID(nil, t.id), sweepTally{}
	}
	before := sweep.tally
	err = s.sweepPart(sweep)
	passed := int64(sweep.tally.kept + sweep.tally.removed - before.kept - before.removed)
	sweep.debt.Add(-min(passed/2, sweep.debt.Load()))
	sweep.maxDebt.CompareAndSwap(0, sweep.tally.maxDebt()) // or writers could outrun this sweep for good
	if err != nil || sweep.from == nil {
		err = errors.Join(err, s.finish(sweep, err == nil))
	}
	return err == nil, err
}

// sameCells reports whether two versions of a table have the same keys and families.
func (t *Table) sameCells(other *Table) bool {
	return other != nil && t.id == other.id && slices.Equal(t.Families, other.Families)
}

// finish ends a sweep, and sets the pace of the next.
func (s *sweeper) finish(sweep *tableSweep, whole bool) error {
	t, tally := sweep.table, sweep.tally
	period, _ := t.sweepPeriod()
	keptShare := float64(tally.kept) / float64(max(tally.kept+tally.removed, 1))
	sweep.due = time.Now().Add(max(period, time.Duration(50*keptShare*float64(tally.walking))))
	sweep.table, sweep.keptBytes, sweep.finished = nil, tally.keptBytes, sweep.finished+1
	sweep.debt.Store(0)
	if sweep.maxDebt.Store(0); whole {
		sweep.maxDebt.Store(tally.maxDebt())
	}
	if !whole || !t.unswept {
		return nil
	}
	return s.e.changeSchema([]string{t.Name}, func(change *schemaChange) error {
		if change.tables[t.Name] != t {
			return nil // it may have lost another family meanwhile
		}
		swept := *t
		swept.unswept = false
		return change.put(&swept, t.TableSpec)
	})
}

func (s *sweeper) horizon(t *Table) int64 {
	if t == requests {
		return s.e.opts.Horizon("")
	}
	return s.e.opts.Horizon(t.Name)
}

// sweepPart sweeps a bounded part of a table, so that it neither pins the store
// nor holds many locks. It moves sweep.from on, or sets it to nil at the end.
func (s *sweeper) sweepPart(sweep *tableSweep) error {
	const maxSeen, maxRemoved, maxKeyBytes = 100_000, 1000, 128 << 10
	t, tally, began := sweep.table, &sweep.tally, time.Now()
	_, end := tableSpan(t.id)
	it, err := s.e.db.NewIter(&pebble.IterOptions{LowerBound: sweep.from, UpperBound: end})
	if err != nil {
		return err
	}
	sweep.from = nil
	orphans := s.e.db.NewBatch()
	defer orphans.Close()
	var scratch []byte
	now, horizon := s.e.clock.Read(), s.horizon(t)
	expiry := Write{}
	if horizon < clock.Forever {
		if now.OnTrial { // nothing has confirmed the clock, which the horizon comes from too
			horizon = 0
		}
		expiry.Time = max(min(horizon, now.Passed), 1)
		now = clock.At(expiry.Time)
	}
	keyBytes := 0
	for n, more := 0, it.First(); more; n, more = n+1, it.Next() {
		if n == maxSeen || len(expiry.Ops)+int(orphans.Count()) == maxRemoved || keyBytes >= maxKeyBytes {
			sweep.from = bytes.Clone(it.Key())
			break
		}
		stored, err := it.ValueAndErr()
		if err != nil {
			break // Close reports it
		}
		size := len(it.Key()) + len(stored)
		row, family, qualifier := t.splitKey(it.Key())
		if family == nil {
			_ = orphans.Delete(it.Key(), nil)
		} else if _, written := decodeStored(stored); family.expired(written, now) {
			expiry.Ops = append(expiry.Ops, Op{Kind: opExpire, Table: t.Name, Row: string(unescapeRow(row, &scratch)), Family: family.Name, Qualifier: string(qualifier)})
		} else {
			tally.kept, tally.keptBytes = tally.kept+1, tally.keptBytes+size
			if family.expired(written-time.Minute.Milliseconds(), now) {
				tally.expiring++
			}
			continue
		}
		tally.removed, sweep.removedBytes, keyBytes = tally.removed+1, sweep.removedBytes+size, keyBytes+len(it.Key())
	}
	tally.walking += time.Since(began)
	if err := it.Close(); err != nil {
		return err
	}
	// A family added since t was read would look dropped. Nobody can write to
	// one that really is, so its cells need no locks.
	if current, _ := s.e.Table(t.Name); t != requests && !t.sameCells(current) {
		return fault.Unavailable.Errorf("table %q changed during the sweep", t.Name)
	}
	err = s.e.apply(&write{batch: orphans}, nil)
	if len(expiry.Ops) > 0 {
		_, commitErr := s.e.Commit(&Batch{Async: true, Writes: []Write{expiry}})
		err = errors.Join(err, commitErr)
	}
	return err
}
