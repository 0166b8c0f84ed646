package runs

import (
	"bytes"
	"context"
	"time"
)

// Collect deletes a part of the runs that no list names, and reports whether there were any.
// One goroutine calls it.
func (s *Store) Collect() (bool, error) {
	s.mu.Lock()
	garbage := s.garbage
	s.mu.Unlock()
	if len(garbage) == 0 {
		return false, nil
	}
	run, more := garbage[0], false
	err := s.write(func(w *Writer) ([]Edit, error) {
		r := s.Reader()
		defer r.Close()
		var e Entry
		r.key = appendIndexKey(nil, run.Number, run.First)
		for more = r.seekEntry(&run, &e, Iterator.SeekGE); more && w.batch.Len() < s.stepSize/4; more = r.seekEntry(&run, &e, Iterator.SeekGE) {
			w.remove(&run, &e)
			r.key = append(appendIndexKey(r.key[:0], run.Number, e.Last), 0)
		}
		run.First = bytes.Clone(r.key[indexPrefixSize:])
		return nil, r.err
	})
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.garbage[0] = run; !more {
			s.garbage = s.garbage[1:]
		}
	}
	return err == nil, err
}

// deadBlocks sums up deleted blocks, whose ids are from first to last.
type deadBlocks struct {
	bytes       int64
	first, last uint64
}

func (d *deadBlocks) add(more deadBlocks) {
	if d.bytes == 0 {
		*d = more
	} else if more.bytes > 0 {
		*d = deadBlocks{d.bytes + more.bytes, min(d.first, more.first), max(d.last, more.last)}
	}
}

// noteDead follows a write. The caller holds mu.
func (s *Store) noteDead(w *Writer) {
	if w.merging {
		s.merged.add(w.dead)
	} else {
		s.deleted.add(w.dead)
	}
}

// Reclaim compacts the blocks where many have been deleted, since on a quiet store nothing else would
// push the deletes down to their data. What merges leave behind waits for that, unless the disk is low.
func (s *Store) Reclaim(ctx context.Context, diskLow bool) error {
	s.mu.Lock()
	busy := time.Since(s.added) < quietAfter
	for _, t := range s.tables {
		busy = busy || len(t.jobs) > 0
	}
	s.mu.Unlock()
	if err := s.reclaim(ctx, &s.deleted); err != nil || busy && !diskLow {
		return err
	}
	return s.reclaim(ctx, &s.merged)
}

func (s *Store) reclaim(ctx context.Context, counted *deadBlocks) error {
	const worthBytes = 256 << 10
	s.mu.Lock()
	dead := *counted
	s.mu.Unlock()
	if dead.bytes < worthBytes {
		return nil
	}
	// each calls do for the keys of every part of those blocks, until it fails.
	each := func(do func(start, end []byte) error) (err error) {
		for part := 0; part < parts && err == nil; part++ {
			err = do(appendBlockKey(nil, part, dead.first), appendBlockKey(nil, part, dead.last+1))
		}
		return err
	}
	var total uint64
	err := each(func(start, end []byte) error {
		size, err := s.db.EstimateDiskUsage(start, end)
		total += size
		return err
	})
	if err != nil || dead.bytes < int64(total/4) {
		return err
	}
	s.mu.Lock()
	*counted = deadBlocks{}
	s.mu.Unlock()
	return each(func(start, end []byte) error { return s.db.Compact(ctx, start, end, false) })
}
