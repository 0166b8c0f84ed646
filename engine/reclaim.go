package engine

import (
	"context"
	"time"
)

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
func (s *sweeper) reclaim(ctx context.Context) {
	const worthBytes = 256 << 10
	for range len(s.e.emptied) {
		select {
		case deleted := <-s.e.emptied:
			size, err := s.e.db.EstimateDiskUsage(deleted.start, deleted.end)
			if err == nil && size >= worthBytes {
				err = s.e.db.Compact(ctx, deleted.start, deleted.end, false)
			}
			if err != nil && ctx.Err() == nil {
				s.e.opts.Logger.Error("cannot give back the space of deleted rows", "table", deleted.table.Name, "error", err)
			}
		default:
		}
	}
	s.mu.Lock()
	began, due := time.Now(), !time.Now().Before(s.blocksDue)
	s.mu.Unlock()
	if !due {
		return
	}
	if err := s.e.runs.Reclaim(ctx, s.e.health.diskLow.Load()); err != nil && ctx.Err() == nil {
		s.e.opts.Logger.Error("cannot give back the space of deleted blocks", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocksDue = time.Now().Add(9 * time.Since(began))
}

// compactSwept compacts a table once sweeps have removed much of it, for no more
// than a tenth of the time. On a quiet table nothing else would push their deletes down to the data.
func (s *sweeper) compactSwept(ctx context.Context, t *Table) error {
	sweep := s.of(t)
	s.mu.Lock()
	worthIt := sweep.removedBytes > max(1<<20, sweep.keptBytes/3) && !time.Now().Before(sweep.compactionDue) && s.e.Writable() == nil
	if worthIt {
		sweep.removedBytes = 0
	}
	s.mu.Unlock()
	if !worthIt {
		return nil
	}
	began := time.Now()
	start, end := tableSpan(t.id)
	err := s.e.db.Compact(ctx, start, end, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	sweep.compactionDue = time.Now().Add(9 * time.Since(began))
	return err
}
