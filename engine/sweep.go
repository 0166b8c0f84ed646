package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
	"counterd/base/fault"
)

// sweeper gives back the space of expired cells, deleted ranges and dropped
// families, which reads have already stopped showing.
type sweeper struct {
	ctx context.Context
	e   *Engine
	due map[uint32]time.Time
}

func newSweeper(ctx context.Context, e *Engine) *sweeper {
	return &sweeper{ctx, e, map[uint32]time.Time{}}
}

// sweepDue sweeps each table at a tenth of its shortest TTL, or every minute,
// but for no more than a fiftieth of the time.
func (s *sweeper) sweepDue() {
	s.reclaim()
	due := map[uint32]time.Time{}
	for _, t := range append(s.e.Tables(), requests) {
		period, mortal := time.Minute, t.unswept
		for _, f := range t.Families {
			if f.TTL > 0 {
				period, mortal = min(period, f.TTL/10), true
			}
		}
		if !mortal {
			continue
		}
		if due[t.id] = s.due[t.id]; time.Now().Before(due[t.id]) {
			continue
		}
		start := time.Now()
		if err := s.sweep(t); err != nil && s.ctx.Err() == nil && fault.KindOf(err) == fault.Internal {
			s.e.opts.Logger.Error("cannot remove expired cells", "table", t.Name, "error", err)
		}
		due[t.id] = time.Now().Add(max(period, 50*time.Since(start)))
	}
	s.due = due
}

// reclaimSoon hands the sweeper ranges that have just been deleted. If it is far
// behind, the store is busy enough for its ordinary compactions to reach them.
func (e *Engine) reclaimSoon(emptied []span) {
	for _, deleted := range emptied {
		select {
		case e.emptied <- deleted:
		default:
		}
	}
}

// reclaim compacts the deleted ranges that are worth it. On a quiet store
// nothing else would push a range delete down to its data.
func (s *sweeper) reclaim() {
	const worthBytes = 256 << 10
	for range len(s.e.emptied) {
		select {
		case deleted := <-s.e.emptied:
			size, err := s.e.db.EstimateDiskUsage(deleted.start, deleted.end)
			if err == nil && size >= worthBytes {
				err = s.e.db.Compact(s.ctx, deleted.start, deleted.end, false)
			}
			if err != nil && s.ctx.Err() == nil {
				s.e.opts.Logger.Error("cannot give back the space of deleted rows", "table", deleted.table.Name, "error", err)
			}
		default:
		}
	}
}

// sweepTally is what a sweep has seen, in bytes.
type sweepTally struct{ seen, removed int }

func (s *sweeper) sweep(t *Table) error {
	var tally sweepTally
	start, end := tableSpan(t.id)
	for from := start; from != nil; {
		var err error
		if from, err = s.sweepPart(t, from, end, &tally); err != nil {
			return err
		}
	}
	if t.unswept {
		err := s.e.changeSchema([]string{t.Name}, func(change *schemaChange) error {
			if change.tables[t.Name] != t {
				return nil // it may have lost another family meanwhile
			}
			swept := *t
			swept.unswept = false
			return change.put(&swept, t.TableSpec)
		})
		if err != nil {
			return err
		}
	}
	// On a quiet table nothing else would push the deletes down to the data.
	if tally.removed > max(1<<20, tally.seen/4) && s.e.Writable() == nil {
		return s.e.db.Compact(s.ctx, start, end, false)
	}
	return nil
}

func (s *sweeper) horizon(t *Table) int64 {
	if t == requests {
		return s.e.opts.Horizon("")
	}
	return s.e.opts.Horizon(t.Name)
}

// sweepPart sweeps a bounded part of a table, so that it neither pins the store
// nor holds many locks, and returns where to go on from.
func (s *sweeper) sweepPart(t *Table, from, end []byte, tally *sweepTally) (next []byte, err error) {
	const mostSeen, mostRemoved = 100_000, 1000
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	it, err := s.e.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: end})
	if err != nil {
		return nil, err
	}
	orphans := s.e.db.NewBatch()
	defer orphans.Close()
	var scratch []byte
	now, horizon := s.e.clock.Read(), s.horizon(t)
	expiry := Write{}
	if horizon < clock.Forever {
		if now.OnTrial { // only this clock says that the stream's records are old
			horizon = 0
		}
		expiry.Time = max(min(horizon, now.Passed), 1)
		now = clock.At(expiry.Time)
	}
	for n, more := 0, it.First(); more; n, more = n+1, it.Next() {
		if n == mostSeen || len(expiry.Ops)+int(orphans.Count()) == mostRemoved {
			next = bytes.Clone(it.Key())
			break
		}
		stored, err := it.ValueAndErr()
		if err != nil {
			break // Close reports it
		}
		size := len(it.Key()) + len(stored)
		tally.seen += size
		row, family, qualifier := t.splitKey(it.Key())
		if family == nil {
			_ = orphans.Delete(it.Key(), nil)
		} else if _, written := decodeStored(stored); family.expired(written, now) {
			expiry.Ops = append(expiry.Ops, Op{Kind: opExpire, Table: t.Name, Row: string(unescapeRow(row, &scratch)), Family: family.Name, Qualifier: string(qualifier)})
		} else {
			continue
		}
		tally.removed += size
	}
	if err := it.Close(); err != nil {
		return nil, err
	}
	// A family added since t was read would look dropped. Nobody can write to
	// one that really is, so its cells need no locks.
	if current, _ := s.e.Table(t.Name); t != requests && (current == nil || !slices.Equal(current.Families, t.Families)) {
		return nil, fault.Unavailable.Errorf("table %q changed during the sweep", t.Name)
	}
	err = s.e.applyLogged(orphans, new(changeList), nil)
	if len(expiry.Ops) > 0 {
		_, commitErr := s.e.Commit(&Batch{Async: true, Writes: []Write{expiry}})
		err = errors.Join(err, commitErr)
	}
	return next, err
}
