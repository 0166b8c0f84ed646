package ingest

import (
	"context"
	"iter"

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

	// texts stand instead of Records in a Track call, and arrived is their time.
	texts   []string
	arrived int64
}

// pieces yields the chunk's records. A call's are copied a few at a time, into memory that is reused.
func (c Chunk) pieces() iter.Seq[[]event.Record] {
	const pieceBytes = 64 << 10
	return func(yield func([]event.Record) bool) {
		if len(c.Records) > 0 {
			yield(c.Records)
			return
		}
		var records []event.Record
		var data []byte
		for i, text := range c.texts {
			data = append(data, text...)
			records = append(records, event.Record{Value: data[len(data)-len(text):], Time: c.arrived, Offset: int64(i)})
			if len(data) >= pieceBytes || len(records) == 1024 || i == len(c.texts)-1 {
				if !yield(records) {
					return
				}
				records, data = records[:0], data[:0]
			}
		}
	}
}

// size returns the bytes of the chunk's records.
func (c Chunk) size() (bytes int64) {
	for i := range c.Records {
		bytes += int64(len(c.Records[i].Value))
	}
	for _, text := range c.texts {
		bytes += int64(len(text))
	}
	return bytes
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
	// After [ErrTooManyIncrements], shorter chunks of the same records may succeed.
	Add(ctx context.Context, chunk Chunk) error
	// Flush returns once every chunk accepted so far is durable.
	Flush(ctx context.Context) error
	// Positions returns the durable positions of a source's readers, and a
	// channel that is closed after the next commit.
	Positions(source string) (map[string]Position, <-chan struct{})
}
