package engine

import (
	"encoding/binary"
	"strings"
)

// WriteMemory returns about how many bytes a commit of the writes needs, beside the writes themselves.
func WriteMemory(writes []Write) int64 {
	var total int
	for i := range writes {
		w := &writes[i]
		if total += 64; w.RequestID != "" {
			total += 512 + 4*len(w.RequestID) + 24*len(w.Ops)
		}
		for k := range w.Ops {
			op := &w.Ops[k]
			total += 512 + 5*(keySize(op.Row, len(op.Family)+len(op.Qualifier))+len(op.End)) + 3*len(op.Value.Data)
		}
	}
	return int64(total)
}

// ReadMemory returns about how many bytes [Engine.ReadCounters] needs, beside the refs themselves.
func ReadMemory(refs []CounterRef) int64 {
	var total int
	for i := range refs {
		total += 320 + 2*keySize(refs[i].Row, len(refs[i].Column))
	}
	return int64(total)
}

// keySize is at least the length of a cell's key, given that of its family and qualifier.
func keySize(row string, column int) int {
	const fixed = tableIDSize + 2 + binary.MaxVarintLen32
	return fixed + len(row) + strings.Count(row, "\x00") + strings.Count(row, "\x01") + column
}
