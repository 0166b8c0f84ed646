package recount

import (
	"context"
	"sync"

	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/ingest"
	"counterd/ingest/files"
)

// FilesWanted asks the caller for the imported files that it has, through
// [Service.AddFile] and then [Service.EndFiles].
type FilesWanted struct {
	Job string
	// Positions are the stored ones, by reader.
	Positions map[string][]byte
	Fields    []rules.Input
	// SameLines says that records must have the numbers that they were imported
	// with, since their duplicates are known by those.
	SameLines bool
}

// fileIntake takes a job's files.
type fileIntake struct {
	ended chan struct{}

	mu sync.Mutex
	// left has, by reader, what may still come. It is nil once nothing may.
	left    map[string]remainder
	records []event.Record
}

// remainder is up to so many records, from a number on.
type remainder struct{ from, records int64 }

func (j *job) readFiles(ctx context.Context, stored map[string]ingest.Position) error {
	wanted := &FilesWanted{Job: j.id, Positions: map[string][]byte{}, Fields: j.replay.Inputs(), SameLines: j.replay.ChecksIDs()}
	for reader, position := range stored {
		wanted.Positions[reader] = position.Data
	}
	positions, err := files.DecodePositions(wanted.Positions)
	if err != nil {
		return err
	}
	intake := &fileIntake{ended: make(chan struct{}), left: map[string]remainder{}}
	for _, p := range positions {
		intake.left[p.Reader] = remainder{0, p.Records}
	}
	j.mu.Lock()
	j.files = intake
	j.mu.Unlock()
	defer intake.end()
	j.tell(wanted)
	select {
	case <-intake.ended:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// end returns once no records are being added, and none will be.
func (in *fileIntake) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.left != nil {
		in.left = nil
		close(in.ended)
	}
}

var errNotWaiting = fault.Precondition.Errorf("that job is not waiting for files")

func (s *Service) awaitingFiles(id string) (*job, error) {
	j := s.running.Load()
	if j == nil || j.id != id {
		return nil, errNotWaiting
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.files == nil {
		return nil, errNotWaiting
	}
	return j, nil
}

// AddFile gives a job the next records of an imported file. An error ends the job.
func (s *Service) AddFile(id, reader string, chunk *files.Chunk) error {
	j, err := s.awaitingFiles(id)
	if err != nil {
		return err
	}
	in := j.files
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.left == nil {
		return errNotWaiting
	}
	if err = in.add(j.replay, reader, chunk); err != nil {
		j.abort(err)
	}
	return err
}

func (in *fileIntake) add(replay *replay, reader string, chunk *files.Chunk) error {
	records, err := chunk.AppendRecords(in.records[:0])
	if err != nil || len(records) == 0 {
		return err
	}
	in.records = records
	left, known := in.left[reader]
	first, last := records[0].Offset, records[len(records)-1].Offset
	if !known || first < left.from || int64(len(records)) > left.records {
		return fault.Invalid.Errorf("records %d to %d of %.300q were not imported, or have been sent already", first, last, reader)
	}
	in.left[reader] = remainder{last + 1, left.records - int64(len(records))}
	return replay.Add(event.Origin{Source: event.SourceFile, Reader: reader}, records)
}

// EndFiles tells a job that it has been given all the files that there are.
func (s *Service) EndFiles(id string) error {
	j, err := s.awaitingFiles(id)
	if err == nil {
		j.files.end()
	}
	return err
}
