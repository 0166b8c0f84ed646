package ingest

import (
	"context"

	"counterd/counters/event"
)

// Chunk is a run of one reader's records, and where that reader stands after them.
type Chunk struct {
	Source string
	// Reader names one ordered sequence of records, such as "ad-events/3".
	Reader string
	// Records may be empty, to move the position alone.
	Records []event.Record
	// Position is opaque. It is stored in the same commit as the records' counts.
	Position []byte
	// Behind says that the reader has more records waiting. Batches then grow
	// before they are committed, which costs less an event.
	Behind bool
}

// Position is where a reader stands.
type Position struct {
	Data []byte
	// EventTime is the latest event time that the reader has brought,
	// in Unix milliseconds, or zero.
	EventTime int64
}

// Sink takes one stream's records. A chunk that it has accepted is committed
// whole and in order, unless the process stops first; so a source never
// rewinds while running, and resumes from Positions after a restart.
type Sink interface {
	// Add counts the chunk on the caller's goroutine and keeps none of its
	// memory. It blocks while the batch is full or the disk is low, and on an
	// error has accepted nothing. Different readers may call it at once; one
	// reader's calls must not overlap. Chunks of up to about 1 MiB suit it.
	Add(ctx context.Context, chunk Chunk) error
	// Flush returns once every chunk accepted so far is durable.
	Flush(ctx context.Context) error
	// Positions returns the durable positions of a source's readers, and a
	// channel that is closed after the next commit.
	Positions(source string) (map[string]Position, <-chan struct{})
}
