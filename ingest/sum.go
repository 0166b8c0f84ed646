package ingest

import (
	"errors"
	"sync"
	"sync/atomic"

	"counterd/counters"
)

// pieceRecords is how much of a shared chunk a summer takes at a time.
const pieceRecords = 256

// sum adds records to the batch's summers, and returns how much those grew.
// The caller holds a worker's place, and shares filling.
func (s *Stream) sum(b *batch, from counters.Origin, records []counters.Record, outcome *counters.Outcome) (int64, error) {
	var grew atomic.Int64
	withSummer := func(add func(*counters.Summer) error) error {
		summer := b.takeSummer(s.writer)
		before := summer.Size()
		err := add(summer)
		grew.Add(int64(summer.Size() - before))
		b.mu.Lock()
		defer b.mu.Unlock()
		b.idle = append(b.idle, summer)
		return err
	}
	// A file is one reader, so idle workers help with its chunks. With ids they
	// may not: of two events that share one, the first in the file must count.
	if from.Source != SourceFile || s.Definition().Def.ID != nil || len(records) <= pieceRecords {
		err := withSummer(func(summer *counters.Summer) error { return s.follower.AddTo(summer, from, records, outcome) })
		return grew.Load(), err
	}

	pieces := (len(records) + pieceRecords - 1) / pieceRecords
	outcomes, errs := make([]counters.Outcome, pieces), make([]error, pieces)
	var taken atomic.Int64
	work := func(summer *counters.Summer) error {
		for i := int(taken.Add(1)) - 1; i < pieces; i = int(taken.Add(1)) - 1 {
			var own counters.Outcome // neighbours in outcomes share a cache line
			errs[i] = s.follower.AddTo(summer, from, records[i*pieceRecords:min((i+1)*pieceRecords, len(records))], &own)
			outcomes[i] = own
		}
		return nil
	}
	var helpers sync.WaitGroup
	for range min(cap(s.workers), pieces) - 1 {
		select {
		case s.workers <- struct{}{}:
			helpers.Go(func() {
				_ = withSummer(work)
				<-s.workers
			})
		default:
		}
	}
	_ = withSummer(work)
	helpers.Wait()
	for i := range outcomes {
		outcome.Add(&outcomes[i])
	}
	return grew.Load(), errors.Join(errs...)
}
