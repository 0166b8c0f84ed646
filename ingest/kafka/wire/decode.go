package wire

import (
	"context"
	"errors"
	"fmt"

	"counterd/counters/event"
)

// Chunk is a run of a partition's committed records.
type Chunk struct {
	// Records is empty if the offsets held only markers, aborted records or compacted batches.
	Records []event.Record
	// Next is the offset after the run, and Epoch the leader epoch of its last batch.
	Next  int64
	Epoch int32
}

// shrinkAfter is large, since a batch that overflows the arena must be decompressed again.
const shrinkAfter = 64

// Split returns the first n records, and the rest. The first may end in an earlier batch, so they claim no epoch.
func (c Chunk) Split(n int) (first, rest Chunk) {
	return Chunk{c.Records[:n], c.Records[n-1].Offset + 1, -1}, Chunk{c.Records[n:], c.Next, c.Epoch}
}

// Decoder decodes one partition, on one goroutine at a time.
type Decoder struct {
	memory *allowances
	// arena is the size to ask for. It doubles whenever a batch does not fit, and halves once
	// shrinkAfter chunks in a row have used little of it. underused counts those chunks.
	arena, underused int
}

// NewDecoder returns a decoder that shares the client's memory budget.
func (c *Client) NewDecoder() *Decoder { return &Decoder{memory: c.memory, arena: minArena} }

// cursor is how far a part has been decoded.
type cursor struct {
	rest   []byte
	aborts aborts
	next   int64
	epoch  int32
}

// Decode hands a part's records to take, chunk by chunk. A chunk's memory is
// reused once take returns. Decode stops at take's error, or at a [BatchError]
// after handing over all that came before it.
func (d *Decoder) Decode(ctx context.Context, part *Part, take func(Chunk) error) error {
	at := cursor{rest: part.batches, aborts: newAborts(part.aborted), next: part.From}
	for at.next < part.Next {
		first, _ := nextBatch(at.rest)
		want := shape{records: (max(first.count()-1, 0)/recordStep + 1) * recordStep}
		room := min(d.memory.decoding.limit-want.cost(), maxArena)
		if room < minArena {
			return at.fail(first, fmt.Errorf("a batch of %d records is %w", first.count(), ErrTooLarge))
		}
		want.arena = int(min(int64(d.arena), room))
		w, err := d.memory.workspace(ctx, want)
		if err != nil {
			return err
		}
		from := at.next
		failure := w.fill(&at)
		if at.next > from {
			err = w.deliver(&at, take)
		}
		used := len(w.bytes)
		w.release()
		switch {
		case err != nil:
			return err
		case failure == nil:
			d.noteUse(used)
		case !errors.Is(failure, ErrTooLarge):
			return failure
		case int64(want.arena) < room:
			d.arena, d.underused = 2*d.arena, 0
		case at.next == from:
			return failure
		}
	}
	return nil
}

func (d *Decoder) noteUse(used int) {
	if d.underused++; used >= d.arena/4 {
		d.underused = 0
	} else if d.underused == shrinkAfter {
		d.arena, d.underused = max(d.arena/2, minArena), 0
	}
}

func (at *cursor) fail(b batch, err error) error {
	return &BatchError{Offset: at.next, Next: b.next(), Err: err}
}

// fill decodes whole batches until the chunk is full.
func (w *workspace) fill(at *cursor) error {
	for size := 0; size < chunkBytes && len(w.bytes) < chunkBytes; {
		b, rest := nextBatch(at.rest)
		if b == nil || len(w.chunk)+b.count() > w.records {
			break
		}
		if err := w.decode(b, at); err != nil {
			return at.fail(b, err)
		}
		if b.next() > at.next {
			at.next, at.epoch = b.next(), b.epoch()
		}
		at.aborts.pass(b)
		at.rest, size = rest, size+len(b)
	}
	return nil
}

// deliver passes the chunk to take, in pieces if one batch made it large.
func (w *workspace) deliver(at *cursor, take func(Chunk) error) error {
	rest := Chunk{w.chunk, at.next, at.epoch}
	if len(w.bytes) > 4*chunkBytes {
		for step := max(len(w.chunk)*2*chunkBytes/len(w.bytes), 1); len(rest.Records) > step; {
			var piece Chunk
			piece, rest = rest.Split(step)
			if err := take(piece); err != nil {
				return err
			}
		}
	}
	return take(rest)
}
