package ingest

import (
	"errors"
	"sync"
	"sync/atomic"

	"counterd/counters"
	"counterd/counters/event"
)

// pieceRecords is how much of a shared chunk a part takes at a time.
const pieceRecords = 256

// sum adds records to the batch's parts, and returns how much those grew.
// The caller holds a worker's place, and shares filling.
func (s *Stream) sum(b *batch, from event.Origin, records []event.Record, outcome *event.Outcome) (int64, error) {
	var grew atomic.Int64
	withPart := func(add func(*counters.Part) error) error {
		part := b.takePart(s.writer)
		before := part.Size()
		err := add(part)
		grew.Add(int64(part.Size() - before))
		b.mu.Lock()
		defer b.mu.Unlock()
		b.idle = append(b.idle, part)
		return err
	}
	// A file is one reader, so idle workers help with its chunks. With ids they
	// may not: of two events that share one, the first in the file must count.
	if from.Source != event.SourceFile || s.Definition().Def.ID != nil || len(records) <= pieceRecords {
		err := withPart(func(part *counters.Part) error { return part.Add(from, records, outcome, s.follower) })
		return grew.Load(), err
	}

	pieces := (len(records) + pieceRecords - 1) / pieceRecords
	outcomes, errs := make([]event.Outcome, pieces), make([]error, pieces)
	var taken atomic.Int64
	work := func(part *counters.Part) error {
		for i := int(taken.Add(1)) - 1; i < pieces; i = int(taken.Add(1)) - 1 {
			var own event.Outcome // neighbours in outcomes share a cache line
			errs[i] = part.Add(from, records[i*pieceRecords:min((i+1)*pieceRecords, len(records))], &own, s.follower)
			outcomes[i] = own
		}
		return nil
	}
	var helpers sync.WaitGroup
	for range min(cap(s.workers), pieces) - 1 {
		select {
		case s.workers <- struct{}{}:
			helpers.Go(func() {
				if memory := s.service.memory; memory.TryAdmit(0) {
					_ = withPart(work)
					memory.Leave(0)
				}
				<-s.workers
			})
		default:
		}
	}
	_ = withPart(work)
	helpers.Wait()
	for i := range outcomes {
		outcome.Add(&outcomes[i])
	}
	return grew.Load(), errors.Join(errs...)
}
