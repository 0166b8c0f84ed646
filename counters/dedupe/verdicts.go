package dedupe

import (
	"bytes"
	"encoding/binary"
	"slices"

	"counterd/base/block"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/engine"
)

// Verdict is what became of an event's id, where a later reading could not work
// that out. An event that has none was the first with its id.
//
// It is the qualifier of a cell in the duplicates table, whose row is
//
//	source | 00 | reader | 00 | offset (8) | which event of the record (4) | id (12)
type Verdict string

const (
	Duplicate Verdict = "d"
	// Unchecked events were rejected by every rollup, and so claimed no id.
	Unchecked Verdict = "u"
)

// Place is an event among one reader's records.
type Place struct {
	Offset int64
	nth    uint32
	ID     event.ID
}

const placeSize = 24

// PlaceOf returns an event's place.
func PlaceOf(e *event.Identified) Place { return Place{e.Record.Offset, uint32(e.Nth), e.ID} }

// Noted is a verdict that is not stored yet.
type Noted struct {
	from event.Origin
	Place
	Verdict
}

func appendVerdictPrefix(dst []byte, from event.Origin, offset int64) []byte {
	dst = append(append(append(append(dst, from.Source...), 0), from.Reader...), 0)
	return binary.BigEndian.AppendUint64(dst, uint64(offset))
}

// Row returns the one that a verdict on the event is stored in.
func (at Place) Row(from event.Origin) []byte {
	return at.ID.Append(binary.BigEndian.AppendUint32(appendVerdictPrefix(nil, from, at.Offset), at.nth))
}

func placeOfRow(row []byte) Place {
	row = row[len(row)-placeSize:]
	return Place{int64(binary.BigEndian.Uint64(row)), binary.BigEndian.Uint32(row[8:]),
		event.ParseID(row[12:])}
}

// AddVerdicts gives a builder the verdicts of a batch on the records that can be read again.
func AddVerdicts(out *block.Builder, claimers []*Claimer) {
	lists := make([][]Noted, len(claimers))
	for i, c := range claimers {
		lists[i] = c.Verdicts
	}
	addVerdicts(out, lists...)
}

func addVerdicts(out *block.Builder, lists ...[]Noted) {
	var cells [][]byte // each a row and its verdict
	for _, list := range lists {
		for _, v := range list {
			if v.from.Reader != "" {
				cells = append(cells, append(v.Row(v.from), v.Verdict...))
			}
		}
	}
	slices.SortFunc(cells, bytes.Compare)
	for _, cell := range slices.CompactFunc(cells, bytes.Equal) {
		out.Row(cell[:len(cell)-1], 0)
		out.AddInt(out.Column(string(cell[len(cell)-1:])), 1)
	}
}

// EachOf visits the stored verdicts on a reader's records from offset start up to end, while visit returns true.
func EachOf(e *engine.Engine, stream string, from event.Origin, start, end int64, visit func(Place, Verdict) bool) error {
	return eachInRange(e, stream, appendVerdictPrefix(nil, from, start), appendVerdictPrefix(nil, from, end), visit)
}

// Each is [EachOf] for all readers and records.
func Each(e *engine.Engine, stream string, visit func(Place, Verdict) bool) error {
	return eachInRange(e, stream, nil, nil, visit)
}

func eachInRange(e *engine.Engine, stream string, start, end []byte, visit func(Place, Verdict) bool) error {
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	cursor, err := owned.Cursor(v, owned.DuplicatesTable(stream))
	if err != nil {
		return err
	}
	cursor.Within(start, end)
	for more := cursor.First(); more && visit(placeOfRow(cursor.Row), Verdict(cursor.Qualifier)); {
		more = cursor.Next()
	}
	return cursor.Err()
}
