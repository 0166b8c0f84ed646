package engine

import (
	"bytes"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/datum"
)

// cellMerger is Pebble's merge operator, for the witness and for a store of format 1.
// It never returns an error, which would make a flush retry for ever.
type cellMerger struct {
	// first is the only operand until a second comes.
	first   []byte
	total   datum.Total
	written int64
}

func newCellMerger(_, operand []byte) (pebble.ValueMerger, error) {
	return &cellMerger{first: bytes.Clone(operand)}, nil
}

func (m *cellMerger) MergeNewer(operand []byte) error {
	if m.total.Kind == 0 {
		m.fold(m.first)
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
	if m.total.Kind == 0 {
		return m.first, nil, nil
	}
	return m.total.AppendData(appendStored(nil, datum.Value{Kind: m.total.Kind}, m.written)), nil, nil
}
