package event

import (
	"encoding/binary"

	"counterd/base/clock"
)

// ID is 96 bits of an id's hash: among a billion live ids, two share one
// with a chance of 1 in 10^11.
type ID struct {
	Hi uint64
	Lo uint32
}

// IDSize is the length of a stored id.
const IDSize = 12

// Append appends the id as it is stored.
func (id ID) Append(dst []byte) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, id.Hi), id.Lo)
}

// ParseID reads the id that some bytes start with.
func ParseID(b []byte) ID {
	return ID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[8:])}
}

// Identified is an event that has an id, with all that decides whether it is a duplicate.
type Identified struct {
	ID     ID
	From   Origin
	Record *Record
	// Nth is its place in the record, and Text its JSON.
	Nth  int
	Text []byte
	// Time is its own, in Unix milliseconds, and Now the time at which it is read.
	Time int64
	Now  *clock.Reading
	// Adds is set if it would change a counter.
	Adds bool
}
