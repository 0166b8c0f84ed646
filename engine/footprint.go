package engine

import (
	"cmp"
	"encoding/binary"
	"strings"
)

// WriteMemory returns about how many bytes a commit of the writes needs, beside
// the writes themselves. It assumes that their tables have a change feed.
func WriteMemory(writes []Write) int64 {
	const (
		perKey = 400 // its slot, mention, rank, lock and result
		// Both are in Pebble's batch and its log, as a cell and as a change. A key is also in its slot and its lock.
		keyCopies, valueCopies = 6, 4
	)
	var total, spans int
	for i := range writes {
		w := &writes[i]
		keys, size := w.keySizes()
		total += perKey*keys + keyCopies*size
		for k := range w.Ops {
			if total += valueCopies * len(w.Ops[k].Value.Data); !w.Ops[k].onColumn() {
				spans++
			}
		}
		if w.RequestID != "" {
			total += valueCopies * binary.MaxVarintLen64 * len(w.Ops) // the receipt
		}
	}
	return int64(total + 2*pointDeleteBytes(spans))
}

// ReadMemory returns about how many bytes [Engine.ReadCounters] needs, beside the refs themselves.
func ReadMemory(refs []CounterRef) int64 {
	const perSlot = 160
	total := perSlot * len(refs)
	for i := range refs {
		total += refs[i].keySize()
	}
	return int64(total)
}

// keySizes returns how many keys the write names, and at least their bytes.
func (w *Write) keySizes() (keys, size int) {
	if w.RequestID != "" {
		keys, size = 1, keySize(w.RequestID, 2)
	}
	for i := range w.Ops {
		op := &w.Ops[i]
		if size += keySize(op.Row, len(op.Family)+len(op.Qualifier)); !op.onColumn() {
			size += keySize(cmp.Or(op.End, op.Row), len(op.Family))
		}
	}
	return keys + len(w.Ops), size
}

func (r *CounterRef) keySize() int { return keySize(r.Row, len(r.Column)) }

// keySize is at least the length of a cell's key, given that of its family and qualifier.
func keySize(row string, column int) int {
	const fixed = tableIDSize + 2 + binary.MaxVarintLen32
	return fixed + len(row) + strings.Count(row, "\x00") + strings.Count(row, "\x01") + column
}
