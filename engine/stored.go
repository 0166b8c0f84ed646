package engine

import (
	"encoding/binary"

	"counterd/base/datum"
)

// A stored value is
//
//	kind (1) | time of the last write, Unix milliseconds (uvarint) | data
func appendStored(dst []byte, v datum.Value, written int64) []byte {
	return append(binary.AppendUvarint(append(dst, byte(v.Kind)), uint64(written)), v.Data...)
}

func decodeStored(stored []byte) (v datum.Value, written int64) {
	at, size := binary.Uvarint(stored[1:])
	return datum.Value{Kind: datum.Kind(stored[0]), Data: stored[1+size:]}, int64(at)
}
