package engine

import (
	"io"
	"sync"

	"counterd/base/datum"

	"github.com/cockroachdb/pebble/v2"
)

// cellMerger is Pebble's merge operator. It never returns an error, which
// would make a flush retry for ever.
type cellMerger struct {
	// stored is the first operand until a second comes, and then the result.
	// Most merges have one operand, and only copy it.
	stored  []byte
	total   datum.Total
	written int64
}

var cellMergers = sync.Pool{New: func() any { return new(cellMerger) }}

func newCellMerger(_, operand []byte) (pebble.ValueMerger, error) {
	m := cellMergers.Get().(*cellMerger)
	m.stored = append(m.stored[:0], operand...)
	return m, nil
}

func (m *cellMerger) MergeNewer(operand []byte) error {
	if m.total.Kind == 0 {
		m.fold(m.stored)
	}
	m.fold(operand)
	return nil
}

func (m *cellMerger) MergeOlder(operand []byte) error { return m.MergeNewer(operand) }

func (m *cellMerger) fold(operand []byte) {
	v, written := decodeStored(operand)
	m.total.Merge(v)
	m.written = max(m.written, written)
}

func (m *cellMerger) Finish(bool) ([]byte, io.Closer, error) {
	if m.total.Kind != 0 {
		m.result()
	}
	return m.stored, m, nil
}

// result returns the stored form of what has been folded, and starts afresh.
func (m *cellMerger) result() []byte {
	m.stored = m.total.AppendData(appendStored(m.stored[:0], datum.Value{Kind: m.total.Kind}, m.written))
	m.total.Reset()
	m.written = 0
	return m.stored
}

func (m *cellMerger) Close() error {
	cellMergers.Put(m)
	return nil
}
