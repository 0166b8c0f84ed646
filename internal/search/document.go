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

	"github.com/go-json-experiment/json/jsontext"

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
	// maxEscape is the most bytes that JSON writes for one, and cellRoom covers a cell's family and the end of its document.
	maxEscape = 6
	cellRoom  = 4 << 10

	base64Suffix = "@base64"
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
			dst, _ = jsontext.AppendQuote(dst, text) // it reports bytes that are not UTF-8, but writes U+FFFD for them
			return dst
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// encoder turns the rows of one table into documents.
type encoder struct {
	fields  *fields
	rollup  *rollup.Stored // nil for a plain table
	figures *query.RowFigures

	// doc is the lines of a page, which end in the document so far, from start on. The object called parent is still open.
	doc      []byte
	start    int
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

// encode appends to a page the document of the row that the cursor is on, and reports whether
// another row follows. An error is errPageEnded or the row's own. The caller must then cut the page's lines back.
func (e *encoder) encode(p *page, c *engine.Cursor, row string) (more bool, err error) {
	e.doc, e.start, e.parent, e.overflow, e.count = append(p.lines, '{'), len(p.lines), "", e.overflow[:0], 0
	defer func() { p.lines = e.doc }()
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
		} else if err := e.addCell(p, &c.Cell); err != nil {
			return false, err
		} else if e.size() > maxDocumentBytes {
			return false, errTooWide
		}
	}
	if e.rollup != nil {
		if err := e.addRollup(row); err != nil {
			return false, err
		}
	}
	e.open("counterd")
	e.doc = strconv.AppendInt(append(e.doc, `"version":`...), p.version, 10)
	e.value = appendSortKey(e.value[:0], row)
	e.doc = appendString(append(e.doc, `,"key":`...), e.value)
	if len(e.overflow) > 0 {
		if err := e.makeRoom(p, len(e.overflow)+cellRoom, 0); err != nil {
			return false, err
		}
		e.doc = append(append(append(e.doc, `,"overflow":[`...), e.overflow[1:]...), ']')
	}
	e.doc = append(e.doc, "}}\n"...)
	return more, nil
}

func (e *encoder) size() int { return len(e.doc) - e.start + len(e.overflow) }

// makeRoom is [page.makeRoom] in the middle of a document.
func (e *encoder) makeRoom(p *page, n, scratch int) error {
	p.lines = e.doc
	err := p.makeRoom(n, scratch+cap(e.overflow))
	e.doc = p.lines
	return err
}

// addLargeCell is addCell for a string or bytes. It learns their size in the document first, and makes no other copy.
func (e *encoder) addLargeCell(p *page, cell *engine.Cell) error {
	data, binary := cell.Value.Data, cell.Value.Kind == datum.KindBytes
	size, t, suffix := base64.StdEncoding.EncodedLen(len(data)), typeKeyword, base64Suffix
	if !binary {
		size, t, suffix = escapedLen(data), typeText, ""
	}
	if e.size()+size > maxDocumentBytes {
		return errTooWide
	}
	// The cursor holds the cell in memory too.
	if err := e.makeRoom(p, size+maxEscape*len(cell.Qualifier)+cellRoom, len(data)); err != nil {
		return err
	}
	if e.addName(e.families[cell.Family], cell.Qualifier, suffix, t); binary {
		e.doc = append(base64.StdEncoding.AppendEncode(append(e.doc, '"'), data), '"')
	} else {
		e.doc = appendString(e.doc, data)
	}
	return nil
}

// escapedLen returns the length of UTF-8 text as a JSON string, without the quotes.
func escapedLen(text []byte) int {
	n := len(text)
	for _, c := range text {
		if c == '"' || c == '\\' || c == '\b' || c == '\f' || c == '\n' || c == '\r' || c == '\t' {
			n++
		} else if c < ' ' {
			n += maxEscape - 1
		}
	}
	return n
}

func (e *encoder) addCell(p *page, cell *engine.Cell) error {
	v, suffix := cell.Value, ""
	if len(v.Data) >= maxKeyword && (v.Kind == datum.KindString || v.Kind == datum.KindBytes) { // too long for e.overflow
		return e.addLargeCell(p, cell)
	}
	if n := maxEscape*(len(cell.Qualifier)+len(v.Data)) + cellRoom; n > cap(e.doc)-len(e.doc) {
		if err := e.makeRoom(p, n, 0); err != nil {
			return err
		}
	}
	e.value = v.AppendText(e.value[:0])
	t := typeText // also for the numbers and times that no field of their type can hold
	switch v.Kind {
	case datum.KindInt:
		t = typeLong
	case datum.KindBool:
		t = typeBoolean
	case datum.KindBytes:
		t, suffix = typeKeyword, base64Suffix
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
	return nil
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
	at := e.addName(parent, name, suffix, t)
	if t == typeLong || t == typeDouble || t == typeBoolean {
		e.doc = append(e.doc, e.value...)
	} else {
		e.doc = appendString(e.doc, e.value)
	}
	if !at.mapped && len(at.path)+len(e.value) < maxKeyword {
		e.overflow = appendString(append(e.overflow, ','), append(append(at.path, '='), e.value...))
	}
}

// addName writes a field up to its value.
func (e *encoder) addName(parent string, name []byte, suffix string, t fieldType) *placement {
	e.open(parent)
	at := e.place(parent, name, suffix, t)
	e.separate()
	e.doc = append(append(append(e.doc, '"'), at.path[at.leaf:]...), `":`...)
	return at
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
