package counters

import (
	"bytes"
	"encoding/binary"
	"slices"

	"counterd/base/datum"
	"counterd/engine"
)

// verdict is what became of an event's id, where a later reading could not work
// that out. An event that has none was the first with its id.
//
// It is the qualifier of a cell in the duplicates table, whose row is
//
//	source | 00 | reader | 00 | offset (8) | which event of the record (4) | id (12)
type verdict string

const (
	duplicate verdict = "d"
	// unchecked events were rejected by every rollup, and so claimed no id.
	unchecked verdict = "u"
)

// eventAt is an event among one reader's records.
type eventAt struct {
	offset int64
	nth    uint32
	id     eventID
}

const eventAtSize = 24

type notedVerdict struct {
	from Origin
	eventAt
	verdict
}

func appendVerdictPrefix(dst []byte, from Origin, offset int64) []byte {
	dst = append(append(append(append(dst, from.Source...), 0), from.Reader...), 0)
	return binary.BigEndian.AppendUint64(dst, uint64(offset))
}

func (at eventAt) row(from Origin) []byte {
	return at.id.append(binary.BigEndian.AppendUint32(appendVerdictPrefix(nil, from, at.offset), at.nth))
}

func eventOfRow(row []byte) eventAt {
	row = row[len(row)-eventAtSize:]
	return eventAt{int64(binary.BigEndian.Uint64(row)), binary.BigEndian.Uint32(row[8:]),
		eventID{binary.BigEndian.Uint64(row[12:]), binary.BigEndian.Uint32(row[20:])}}
}

func (s *Summer) noteVerdict(from Origin, at eventAt, v verdict) {
	if s.rereading != nil {
		s.rereading.take(at)
		return
	}
	s.verdicts = append(s.verdicts, notedVerdict{from, at, v})
	s.extra += 2*(len(from.Reader)+eventAtSize) + 128 // with its row, once that is made
}

func (s *Summer) noteUnchecked(from Origin, offset int64, nth int) {
	if id, found, _ := s.eventID(&s.ids.scratch); found {
		s.noteVerdict(from, eventAt{offset, uint32(nth), id}, unchecked)
	}
}

// claim reports whether an event is to be counted, going by its id. adds says that it would change a cell.
func (s *Summer) claim(from Origin, record *Record, nth int, text []byte, id eventID, adds bool) (bool, error) {
	if s.rereading == nil {
		return s.w.ids.claim(newIDUse(id, from, record, &s.now), &s.now, &s.ids)
	}
	return s.rereading.admits(from, eventAt{record.Offset, uint32(nth), id}, text, record.Time, s.time, adds)
}

func duplicatesRun(stream string, summers []*Summer) engine.Run {
	var cells [][]byte // each a row and its verdict
	for _, s := range summers {
		for _, v := range s.verdicts {
			if v.from.Reader != "" {
				cells = append(cells, append(v.row(v.from), v.verdict...))
			}
		}
	}
	slices.SortFunc(cells, bytes.Compare)
	cells = slices.CompactFunc(cells, bytes.Equal)
	return engine.Run{Table: duplicatesTable(stream), Family: Family, Size: len(cells), Cells: func(emit func([]byte, string, datum.Value)) {
		for _, cell := range cells {
			emit(cell[:len(cell)-1], string(cell[len(cell)-1:]), one)
		}
	}}
}

// eachVerdict visits the stored verdicts with rows from start up to end, while visit returns true.
func eachVerdict(e *engine.Engine, stream string, start, end []byte, visit func(eventAt, verdict) bool) error {
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	cursor, err := cursorOn(v, duplicatesTable(stream))
	if err != nil {
		return err
	}
	cursor.Within(start, end)
	for more := cursor.First(); more && visit(eventOfRow(cursor.Row), verdict(cursor.Qualifier)); {
		more = cursor.Next()
	}
	return cursor.Err()
}

// cursorOn reads a disabled table too, as a retired rollup may be.
func cursorOn(v *engine.View, table string) (*engine.Cursor, error) {
	t, err := v.Table(table)
	if err != nil {
		return nil, err
	}
	enabled := *t
	enabled.Disabled = false
	return v.Cursor(&enabled)
}
