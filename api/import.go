package api

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/engine"
	"counterd/ingest"
	"counterd/ingest/files"
)

// FileService takes the records of files, and gives the rows of rollups.
type FileService struct {
	Engine  *engine.Engine
	Ingest  *ingest.Service
	Sources Sources

	exports querySlots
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
	reply := &v1.FindFileResponse{Positions: map[string][]byte{}}
	for _, input := range stream.Definition().Inputs() {
		reply.Inputs = append(reply.Inputs, &v1.StreamInput{Name: input.Name, Number: input.Number, Boolean: input.Boolean})
	}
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
	return reply, nil
}

// TryImport implements FileService.
func (s *FileService) TryImport(_ context.Context, request *v1.TryImportRequest) (*v1.TryImportResponse, error) {
	stream, err := s.Ingest.Stream(request.Stream)
	if err != nil {
		return nil, err
	}
	records, err := s.readChunk(nil, request.Chunk)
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

// addChunks adds the chunk that has been received and all that follow. The next is read while one is being summed.
func (s *FileService) addChunks(ctx context.Context, upload *connect.ClientStream[v1.ImportRequest], file *ingest.Import) (err error) {
	type received struct {
		*v1.FileChunk
		records []event.Record
	}
	chunks := make(chan received)
	adding, failed := errgroup.WithContext(ctx)
	adding.Go(func() error {
		for chunk := range chunks {
			if err := file.Add(ctx, chunk.records, chunk.Position, chunk.More); err != nil {
				return err
			}
		}
		return nil
	})
	var reading, summing []event.Record
	for more := true; more; more = failed.Err() == nil && upload.Receive() {
		if reading, err = s.readChunk(reading[:0], upload.Msg().Chunk); err != nil {
			break
		}
		select {
		case chunks <- received{upload.Msg().Chunk, reading}:
			reading, summing = summing, reading
		case <-failed.Done():
		}
	}
	close(chunks)
	return cmp.Or(adding.Wait(), err)
}

func (s *FileService) readChunk(records []event.Record, chunk *v1.FileChunk) ([]event.Record, error) {
	switch {
	case chunk.GetTime() <= 0 || chunk.GetTime() > s.Engine.Clock().Read().Latest+time.Hour.Milliseconds():
		return nil, fault.Invalid.Errorf("a chunk needs a time that is not ahead of the server's clock")
	case len(chunk.Position) > maxPositionSize:
		return nil, fault.Limit.Errorf("a chunk's position is over the limit of %d bytes", maxPositionSize)
	}
	for number, why := range chunk.Faults { // which may be kept for long, and so must not pin the request
		chunk.Faults[number] = strings.Clone(why[:min(len(why), maxFaultSize)])
	}
	return (&files.Chunk{Lines: chunk.Lines, First: chunk.First, Faults: chunk.Faults, Time: chunk.Time}).AppendRecords(records)
}
