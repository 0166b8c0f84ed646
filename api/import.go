package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/api/router"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/event"
	"counterd/counters/query"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest"
	"counterd/ingest/files"
)

// FileService takes the records of files, and gives the rows of rollups.
type FileService struct {
	Engine  *engine.Engine
	Ingest  *ingest.Service
	Sources Sources
	Queries *query.Runner
}

// Limits on what an import stores of a file.
const (
	maxReaderSize   = 512
	maxPositionSize = 256 << 10
	maxFaultSize    = 1 << 10
)

// FindFile implements FileService.
func (s *FileService) FindFile(ctx context.Context, request *v1.FindFileRequest) (*v1.FindFileResponse, error) {
	stream, err := s.Ingest.Stream(request.Stream)
	if err != nil {
		return nil, err
	}
	reply := &v1.FindFileResponse{Inputs: describeInputs(stream.Definition().Inputs()), Positions: map[string][]byte{}}
	if request.Key != "" {
		if len(request.Key) != files.KeySize {
			return nil, fault.Invalid.Errorf("a file's key has %d characters", files.KeySize)
		}
		positions, err := stream.FilePositions(ctx, request.Key)
		if err != nil {
			return nil, err
		}
		for reader, position := range positions {
			reply.Positions[reader] = position.Data
		}
	}
	reply.Now = s.Engine.Now()
	return reply, reserve(ctx, replyMemory(reply)+int64(reply.SizeVT())) // a map is encoded whole
}

func describeInputs(inputs []rules.Input) (described []*v1.StreamInput) {
	for _, input := range inputs {
		described = append(described, &v1.StreamInput{Name: input.Name, Number: input.Number, Boolean: input.Boolean})
	}
	return described
}

// TryImport implements FileService.
func (s *FileService) TryImport(ctx context.Context, request *v1.TryImportRequest) (*v1.TryImportResponse, error) {
	stream, err := s.Ingest.Stream(request.Stream)
	if err != nil {
		return nil, err
	}
	records, err := s.readChunk(ctx, request.Chunk)
	if err != nil {
		return nil, err
	}
	countable, outcome := stream.Try(records)
	if countable {
		return &v1.TryImportResponse{Countable: true}, nil
	}
	return &v1.TryImportResponse{Outcome: describeOutcome(request.Stream, outcome)}, nil
}

// Import implements FileService.
func (s *FileService) Import(ctx context.Context, upload *connect.ClientStream[v1.ImportRequest]) (*v1.ImportResponse, error) {
	if !upload.Receive() {
		return nil, cmp.Or(upload.Err(), fault.Invalid.Errorf("the call has no messages"))
	}
	first := upload.Msg()
	stream, err := s.Ingest.Stream(first.Stream)
	if err != nil {
		return nil, err
	}
	reader := strings.Clone(first.Reader)
	if len(reader) <= files.KeySize || len(reader) > maxReaderSize || validText(reader) != reader || strings.Contains(reader, "\x00") {
		return nil, fault.Invalid.Errorf("a reader is a file's key and then a name, in up to %d bytes of text", maxReaderSize)
	}
	file, err := stream.StartImport(ctx, reader[:files.KeySize], reader, first.Expected)
	if errors.Is(err, ingest.ErrMoved) {
		return nil, connect.NewError(connect.CodeAborted, err)
	} else if err != nil {
		return nil, err
	}

	addErr := s.addChunks(ctx, upload, file)
	outcome, err := file.Finish(ctx)
	if err := cmp.Or(addErr, ctx.Err(), upload.Err(), err); err != nil {
		return nil, err
	}
	return &v1.ImportResponse{Outcome: describeOutcome(stream.Name(), outcome)}, nil
}

// addChunks adds the chunk that has been received and all that follow. The next is read while one is being added.
func (s *FileService) addChunks(ctx context.Context, upload *connect.ClientStream[v1.ImportRequest], file *ingest.Import) (err error) {
	type received struct {
		*v1.FileChunk
		records []event.Record
		// reservation is the chunk's memory, which Receive would otherwise give back.
		reservation *memory.Reservation
	}
	chunks := make(chan received)
	adding, failed := errgroup.WithContext(ctx)
	adding.Go(func() error {
		for chunk := range chunks {
			err := file.Add(memory.With(ctx, chunk.reservation), chunk.records, chunk.Position, chunk.More)
			if chunk.reservation.Release(); err != nil {
				return err
			}
		}
		return nil
	})
	for more := true; more; more = failed.Err() == nil && upload.Receive() {
		chunk := received{FileChunk: upload.Msg().Chunk}
		if chunk.records, err = s.readChunk(ctx, chunk.FileChunk); err != nil {
			break
		}
		chunk.reservation = router.KeepMessage(ctx)
		select {
		case chunks <- chunk:
		case <-failed.Done():
			chunk.reservation.Release()
		}
	}
	close(chunks)
	return cmp.Or(adding.Wait(), err)
}

// readChunk checks a chunk, and returns its records.
func (s *FileService) readChunk(ctx context.Context, chunk *v1.FileChunk) ([]event.Record, error) {
	switch {
	case chunk.GetTime() <= 0 || chunk.GetTime() > s.Engine.Clock().Read().Latest+time.Hour.Milliseconds():
		return nil, fault.Invalid.Errorf("a chunk needs a time that is not ahead of the server's clock")
	case len(chunk.Position) > maxPositionSize:
		return nil, fault.Limit.Errorf("a chunk's position is over the limit of %d bytes", maxPositionSize)
	}
	lines, err := reserveRecords(ctx, chunk.Lines, chunk.Faults)
	if err != nil {
		return nil, err
	}
	return (&files.Chunk{Lines: chunk.Lines, First: chunk.First, Faults: chunk.Faults, Time: chunk.Time}).AppendRecords(make([]event.Record, 0, lines))
}

// reserveRecords reserves for the records of a chunk, and returns the most that there can be.
// It replaces the faults by short copies, since they may be kept for long and must not pin the request.
func reserveRecords(ctx context.Context, lines []byte, faults map[int64]string) (records int, err error) {
	records = min(bytes.Count(lines, []byte{'\n'})+1, files.MaxChunkRecords)
	size := memoryOf[event.Record](records)
	for _, why := range faults {
		size += int64(min(len(why), maxFaultSize))
	}
	if err := reserve(ctx, size+outcomeMemory(records)); err != nil {
		return 0, err
	}
	for number, why := range faults {
		faults[number] = strings.Clone(why[:min(len(why), maxFaultSize)])
	}
	return records, nil
}
