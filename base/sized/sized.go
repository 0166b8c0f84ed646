// Package sized writes and reads fields that start with their length, as a uvarint.
package sized

import "encoding/binary"

// Append appends a field.
func Append[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// Cut returns the field that b starts with, and what follows. A checksum must have vouched for b.
func Cut(b []byte) (field, rest []byte) {
	size, n := binary.Uvarint(b)
	return b[n : n+int(size) : n+int(size)], b[n+int(size):]
}
