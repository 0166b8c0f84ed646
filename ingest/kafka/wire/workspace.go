package wire

import (
	"context"

	"counterd/counters/event"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// chunkBytes of records are decoded before they are counted, so that they stay in cache.
	chunkBytes = 256 << 10
	// minArena and recordStep size the smallest workspace.
	minArena   = 2 * chunkBytes
	recordStep = 8192
	maxArena   = 1 << 30
	// recordCost is the size of a record's decoded form, its value aside.
	recordCost = 56
	// legacyRecordCost is the same for a record that kgo decodes, with the garbage that it makes.
	legacyRecordCost = 512
)

// shape is how many decompressed bytes and records a workspace holds.
type shape struct{ arena, records int }

func (s shape) cost() int64 { return int64(s.arena) + int64(s.records)*recordCost + codecBytes }

// workspace is the memory in which one chunk is decoded.
type workspace struct {
	shape
	owner  *allowance
	codecs decompressor

	bytes []byte // the arena, which holds the decompressed batches of this chunk
	chunk []event.Record
}

var idleWorkspaces freeList[shape, workspace]

// workspace waits until one of the given shape fits.
func (m *allowances) workspace(ctx context.Context, s shape) (*workspace, error) {
	if err := m.decoding.acquire(ctx, s.cost()); err != nil {
		return nil, err
	}
	w := idleWorkspaces.get(s)
	if w == nil {
		w = &workspace{shape: s, chunk: make([]event.Record, 0, s.records)}
	}
	w.owner = &m.decoding
	return w, nil
}

func (w *workspace) release() {
	clear(w.chunk) // or an idle workspace would keep a response alive
	w.bytes, w.chunk = w.bytes[:0], w.chunk[:0]
	owner := w.owner // another goroutine may take w at once
	idleWorkspaces.put(w.shape, w)
	owner.release(w.cost())
}

// decompress appends a batch's records to the arena, and returns them.
func (w *workspace) decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if w.bytes == nil {
		w.bytes = make([]byte, 0, w.arena)
	}
	records, err := w.codecs.decompress(w.bytes[len(w.bytes):w.arena], src, codec)
	if err != nil {
		return nil, err
	}
	w.bytes = w.bytes[:len(w.bytes)+len(records)]
	return records, nil
}

// legacyDecompressor lets kgo decompress a message set from before Kafka 0.11 into a workspace.
type legacyDecompressor struct{ *workspace }

// Decompress also takes room in the arena for the records that kgo will allocate, since
// such a set has no header that gives their number.
func (w legacyDecompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	messages, err := w.decompress(src, codec)
	used := len(w.bytes)
	for b, rest := nextBatch(messages); b != nil; b, rest = nextBatch(rest) {
		used += legacyRecordCost
	}
	if used > w.arena {
		return nil, errNoRoom
	}
	w.bytes = w.bytes[:used]
	return messages, err
}
