package recount

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka"
)

// Progress is how far a job has come.
type Progress struct {
	Step string
	// Read counts the events read so far, of the Total that the stream had received at the start.
	Read, Total int64
	// Files is set once, when the job starts to wait for them.
	Files *FilesWanted
}

const progressPause = 500 * time.Millisecond

// clearingUp is how long a job waits for the one before it, which outlasts a caller that has failed.
const clearingUp = 3 * time.Second

// job is one audit or recount.
type job struct {
	*Service
	id, title string
	caller    Caller
	// abort ends the job with a cause.
	abort context.CancelCauseFunc

	memory jobMemory

	// telling is held to call the caller.
	telling sync.Mutex

	mu     sync.Mutex
	step   string
	replay *replay
	total  int64
	notes  []string
	files  *fileIntake // while it waits for files
}

// jobMemory is what a job holds of the budget.
type jobMemory struct {
	reservation *memory.Reservation
	// worker is the part of it that each reader of history sums in. Live events share one such part.
	worker int
}

// run does work as the service's one job, and clears up after it.
func (s *Service) run(ctx context.Context, title string, caller Caller, work func(context.Context, *job) error) (err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	j := &job{Service: s, id: rand.Text(), title: title, caller: caller, abort: abort, step: "starting"}
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.busy.Release(1)
	reservation, size := s.config.Memory.Reserve(), s.config.Memory.Largest()/3
	defer reservation.Release()
	if err := reservation.Grow(ctx, size); err != nil {
		return err
	}
	// Half is left for tables that have just grown, and for copying buckets.
	j.memory = jobMemory{reservation: reservation, worker: int(min(size/2/int64(s.workers+1), 1<<30))}
	s.running.Store(j)
	defer s.running.Store(nil)
	log := s.config.Log.With("job", title)
	log.Info("reading history again")
	start := time.Now()

	var reporter sync.WaitGroup
	reporter.Go(func() {
		for tick := time.Tick(progressPause); ; {
			select {
			case <-tick:
				j.tell(nil)
			case <-ctx.Done():
				return
			}
		}
	})
	if err = work(ctx, j); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	abort(nil)
	reporter.Wait()
	if dropErr := dropScratch(s.config.Engine); dropErr != nil {
		log.Error("cannot drop the job's scratch tables; the next start will", "error", dropErr)
	}
	if err != nil {
		log.Warn("the job has ended early", "error", err)
	} else {
		log.Info("the job is done", "took", time.Since(start).Round(time.Millisecond))
	}
	return err
}

func (s *Service) takeTurn(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, clearingUp)
	defer cancel()
	if s.busy.Acquire(waiting, 1) == nil {
		return nil
	}
	other := "deleting old ids"
	if j := s.running.Load(); j != nil {
		other = j.title
	}
	return cmp.Or(ctx.Err(), fault.Unavailable.Errorf("the server is busy with %s; try again when that has ended", other))
}

func (j *job) setStep(step string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.step = step
}

func (j *job) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.notes = append(j.notes, fmt.Sprintf(format, args...))
}

func (j *job) tell(files *FilesWanted) {
	j.telling.Lock()
	defer j.telling.Unlock()
	j.mu.Lock()
	progress := Progress{Step: j.step, Total: j.total, Files: files}
	if j.replay != nil {
		progress.Read = j.replay.Read()
	}
	j.mu.Unlock()
	if err := j.caller.Tell(progress); err != nil {
		j.abort(errors.Join(context.Canceled, err))
	}
}

// history is what came before a boundary.
type history struct {
	stream       string
	events       int64
	kafka, files map[string]ingest.Position
}

func (j *job) historyAt(at ingest.Boundary) (past history, err error) {
	past.stream, past.events = at.Definition.Name, at.Received
	if past.kafka, err = at.Positions(event.SourceKafka); err == nil && j.caller.HasFiles {
		past.files, err = at.Positions(event.SourceFile)
	}
	return past, err
}

// readHistory adds all of history that can still be read.
// Files come first, since they are what a caller is likely to get wrong.
func (j *job) readHistory(ctx context.Context, replay *replay, past history) error {
	j.mu.Lock()
	j.replay, j.total = replay, past.events
	j.mu.Unlock()
	if j.caller.HasFiles {
		j.setStep("reading files")
		if err := j.readFiles(ctx, past.files); err != nil {
			return err
		}
	}
	return j.readKafka(ctx, past.stream, past.kafka)
}

func (j *job) readKafka(ctx context.Context, stream string, stored map[string]ingest.Position) error {
	if len(stored) == 0 {
		return nil
	}
	j.setStep("reading Kafka")
	client, err := j.config.Kafka()
	if err != nil {
		return fault.Precondition.Errorf("%w", err)
	}
	if client == nil {
		j.note("Kafka was not read, since no brokers are given")
		return nil
	}
	defer client.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(j.workers)
	for reader, position := range stored {
		group.Go(func() error { return j.readPartition(ctx, client, stream, reader, position.Data) })
	}
	err = group.Wait()
	slices.Sort(j.notes)
	return err
}

func (j *job) readPartition(ctx context.Context, client *kafka.Client, stream, reader string, stored []byte) error {
	until, err := kafka.ParsePosition(reader, stored)
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	from, err := dedupe.ReplayFrom(j.config.Engine, stream, kafkaOrigin(reader), until.Log())
	if err != nil {
		return err
	}
	var refusal error
	_, err = client.Replay(ctx, until, from, func(records []event.Record) error {
		refusal = j.replay.Add(kafkaOrigin(reader), records)
		return refusal
	})
	switch {
	case err == nil || refusal != nil:
		return refusal
	case errors.Is(err, kafka.ErrGone): // the coverage tells which buckets that concerns
		j.note("%v", err)
		return nil
	}
	return fault.Unavailable.Errorf("%w", err)
}
