package search

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"counterd/base/datum"
	"counterd/counters/bucket"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/engine"
)

const (
	// maxIDSize is the cluster's: one longer id fails a whole request.
	maxIDSize  = 512
	hashPrefix = "sha256:"
	// keySize is how much of a row's key a range delete can search by.
	keySize = 256
	// maxDocumentBytes has room for the largest cell in base64.
	maxDocumentBytes = 16 << 20
)

var errTooWide = fmt.Errorf("the row's document is over the limit of %d MiB", maxDocumentBytes>>20)

// documentID is the row itself, unless that cannot be an id, or looks like a hash.
func documentID(row string) string {
	if len(row) <= maxIDSize && utf8.ValidString(row) && !strings.HasPrefix(row, hashPrefix) {
		return row
	}
	sum := sha256.Sum256([]byte(row))
	return hashPrefix + hex.EncodeToString(sum[:])
}

// sortKey encodes the start of a row key as text that sorts as the bytes do, with one character for each byte.
func sortKey(row string) string { return string(appendSortKey(nil, row)) }

func appendSortKey(dst []byte, row string) []byte {
	for i := range min(len(row), keySize) {
		dst = utf8.AppendRune(dst, rune(row[i]))
	}
	return dst
}

func appendString[T string | []byte](dst []byte, text T) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			quoted, _ := json.Marshal(string(text)) // a string always encodes
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// encoder turns the rows of one table into documents.
type encoder struct {
	fields  *fields
	rollup  *rollup.Stored // nil for a plain table
	figures *query.RowFigures

	// doc is the document so far, with the object called parent still open.
	doc      []byte
	parent   string
	overflow []byte
	families map[*engine.Family]string

	value []byte
	// placed has the fields of the last document, in order. Most rows have the same.
	placed []placement
	count  int // of this document's fields
}

// placement is where a value of some name and type goes.
type placement struct {
	parent, suffix string
	name           []byte
	t              fieldType

	path   []byte
	leaf   int // where the path's last step starts
	mapped bool
}

// maxPlaced bounds encoder.placed. The fields after it share its last entry.
const maxPlaced = 1000

func newEncoder(t *engine.Table, f *fields) (e *encoder, err error) {
	e = &encoder{fields: f, families: map[*engine.Family]string{}}
	for i := range t.Families {
		e.families[&t.Families[i]] = familyName(t.Families[i].Name)
	}
	if rollup.IsRollup(t) {
		if e.rollup, err = rollup.Of(t); err == nil {
			e.figures = query.NewRowFigures(e.rollup)
		}
	}
	return e, err
}

// encode reads the row that the cursor is on, and reports whether another
// follows. The document is valid until the next call. An error is the row's own.
func (e *encoder) encode(c *engine.Cursor, row string, version int64) (doc []byte, more bool, err error) {
	e.doc, e.parent, e.overflow, e.count = append(e.doc[:0], '{'), "", e.overflow[:0], 0
	if utf8.ValidString(row) {
		e.addText("", "row", typeKeyword, row)
	} else {
		e.addText("", "rowBytes", typeKeyword, base64.StdEncoding.EncodeToString([]byte(row)))
	}
	if e.rollup != nil {
		e.figures.Reset()
	}
	for more = true; more && string(c.Row) == row; more = c.Next() {
		if e.rollup != nil {
			e.figures.Add(&c.Cell)
		} else if e.addCell(&c.Cell); len(e.doc)+len(e.overflow) > maxDocumentBytes {
			return nil, c.SeekRow([]byte(row + "\x00")), errTooWide
		}
	}
	if e.rollup != nil {
		if err := e.addRollup(row); err != nil {
			return nil, more, err
		}
	}
	e.open("counterd")
	e.doc = strconv.AppendInt(append(e.doc, `"version":`...), version, 10)
	e.value = appendSortKey(e.value[:0], row)
	e.doc = appendString(append(e.doc, `,"key":`...), e.value)
	if len(e.overflow) > 0 {
		e.doc = append(append(append(e.doc, `,"overflow":[`...), e.overflow[1:]...), ']')
	}
	e.doc = append(e.doc, "}}"...)
	return e.doc, more, nil
}

func (e *encoder) addCell(cell *engine.Cell) {
	v, suffix := cell.Value, ""
	e.value = v.AppendText(e.value[:0])
	t := typeText // also for the numbers and times that no field of their type can hold
	switch v.Kind {
	case datum.KindInt:
		t = typeLong
	case datum.KindBool:
		t = typeBoolean
	case datum.KindBytes:
		t, suffix = typeKeyword, "@base64"
	case datum.KindTime:
		if year := v.Time().Year(); year >= 1 && year <= 9999 {
			t = typeDate
		}
	case datum.KindDouble, datum.KindDecimal:
		if f, err := strconv.ParseFloat(string(e.value), 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			// A decimal keeps its digits, unless they are no valid JSON or too many for the cluster's parser.
			if t = typeDouble; len(e.value) > 100 || !json.Valid(e.value) {
				e.value = strconv.AppendFloat(e.value[:0], f, 'g', -1, 64)
			}
		}
	}
	e.add(e.families[cell.Family], cell.Qualifier, suffix, t)
}

func (e *encoder) addRollup(row string) error {
	key, err := e.rollup.ParseRow(row)
	if err != nil {
		return err
	}
	e.addText("", "every", typeKeyword, key.Size.String())
	if key.Size != bucket.Total {
		e.value = time.Unix(key.Start, 0).In(e.rollup.Calendar.Zone).AppendFormat(e.value[:0], time.RFC3339)
		e.add("", []byte("time"), "", typeDate)
	}
	for i, value := range key.Group {
		if !value.Missing {
			e.addText("group", e.rollup.Def.By[i], typeKeyword, value.Text)
		}
	}
	for i := range e.rollup.Counters {
		name := e.rollup.Counters[i].Name
		switch f, err := e.figures.Figure(i); {
		case err != nil:
			return fmt.Errorf("counter %q: %w", name, err)
		case f.Valid && f.Whole:
			e.value = strconv.AppendInt(e.value[:0], f.Count, 10)
			e.add("values", []byte(name), "", typeLong)
		case f.Valid:
			e.value = f.Number.Append(e.value[:0])
			e.add("values", []byte(name), "", typeDouble)
		}
	}
	return nil
}

func (e *encoder) addText(parent, name string, t fieldType, text string) {
	e.value = append(e.value[:0], text...)
	e.add(parent, []byte(name), "", t)
}

// add writes e.value as a field of parent. Fields of the document itself come first.
func (e *encoder) add(parent string, name []byte, suffix string, t fieldType) {
	e.open(parent)
	at := e.place(parent, name, suffix, t)
	e.separate()
	e.doc = append(append(append(e.doc, '"'), at.path[at.leaf:]...), `":`...)
	if t == typeLong || t == typeDouble || t == typeBoolean {
		e.doc = append(e.doc, e.value...)
	} else {
		e.doc = appendString(e.doc, e.value)
	}
	if !at.mapped && len(at.path)+len(e.value) < maxKeyword {
		e.overflow = appendString(append(e.overflow, ','), append(append(at.path, '='), e.value...))
	}
}

func (e *encoder) place(parent string, name []byte, suffix string, t fieldType) *placement {
	if e.count = min(e.count+1, maxPlaced); e.count > len(e.placed) {
		e.placed = append(e.placed, placement{})
	}
	p := &e.placed[e.count-1]
	if p.t == t && p.parent == parent && p.suffix == suffix && bytes.Equal(p.name, name) {
		return p
	}
	p.t, p.parent, p.suffix, p.name = t, parent, suffix, append(p.name[:0], name...)
	if p.path = p.path[:0]; parent != "" {
		p.path = append(append(p.path, parent...), '.')
	}
	p.leaf = len(p.path)
	p.path, p.mapped = e.fields.place(append(appendName(p.path, name), suffix...), t)
	return p
}

func (e *encoder) open(parent string) {
	if parent == e.parent {
		return
	}
	if e.parent != "" {
		e.doc = append(e.doc, '}')
	}
	e.separate()
	e.doc, e.parent = append(append(append(e.doc, '"'), parent...), `":{`...), parent
}

func (e *encoder) separate() {
	if e.doc[len(e.doc)-1] != '{' {
		e.doc = append(e.doc, ',')
	}
}
