package files

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// table makes events of the rows of a CSV or TSV file. Reading a row, which gives
// the file its identity, does not depend on the survey; converting it does.
type table struct {
	rows
	Cells
	layout  layout
	columns []column
	// A row has from minCells to maxCells cells, and those past the names are empty.
	minCells int
	// namesHash starts the running hash: the same cells under other names are other records.
	namesHash uint64

	queue rowQueue
	// current has the cells of the last record parsed.
	current *cells

	survey  *survey // nil until it is needed
	format1 format1Totals
	noted   noted

	event, digits []byte
}

func newTable(from *text, head []byte, format string, o Options) (*table, error) {
	if o.Encoding == "" && isLegacyText(head) {
		return nil, errors.New("it is not UTF-8; name its encoding, as in --encoding windows-1252, or give --encoding utf-8 to reject the cells that are not")
	}
	l, err := chooseLayout(head, from.eol, format, &o)
	if err != nil {
		return nil, err
	}
	t := &table{rows: rows{text: from, separator: l.separator, maxCells: maxColumns}, layout: l, Cells: o.Cells}
	if t.columns, err = chooseColumns(l.names, o.Fields); err != nil {
		return nil, err
	}
	var folded []string
	for i, name := range l.names {
		if folded = append(folded, fold(name)); name != "" {
			t.minCells = i + 1
		}
	}
	t.namesHash = xxh3.HashString(strings.Join(folded[:t.minCells], ","))
	for t.taken < l.headerLine {
		if err := t.row(new(record)); err != nil {
			return nil, err
		}
	}
	// Some writers end every row with a separator. If only a few rows do, an extra separator, such
	// as a decimal comma, may have shifted their cells.
	t.maxCells = len(l.names)
	if 2*count(l.sample, func(row []string) bool { return len(row) == len(l.names)+1 && row[len(l.names)] == "" }) > len(l.sample) {
		t.maxCells++
	}
	return t, nil
}

// parse is the table's parser.
func (t *table) parse(r *record) error {
	if t.queue.isEmpty() {
		t.current = &t.cells
		return t.next(r)
	}
	queued := t.queue.pop()
	*r, t.current = queued.record, &queued.cells
	return nil
}

// next reads the next row of the text.
func (t *table) next(r *record) error {
	if err := t.row(r); err != nil || len(r.raw) == 0 || r.fault != "" {
		return err
	}
	if names := len(t.layout.names); !t.fits(&t.cells) {
		r.fault = fmt.Sprintf("the row has %d cells, and the file has %d columns", len(t.ends), names)
		r.notEvent = r.moreLines == 0 && (len(t.ends) < t.minCells || t.width() > names)
	} else if t.repeatsHeader() {
		r.raw = nil
	}
	return nil
}

func (t *table) fits(row *cells) bool {
	return len(row.ends) >= t.minCells && len(row.ends) <= t.maxCells && row.width() <= len(t.layout.names)
}

func (t *table) isMissing(cell []byte) bool {
	return isNoValue(cell) || t.Null != nil && slices.Contains(t.Null, string(cell))
}

var copyright = regexp.MustCompile(`^(©|@\d{4} )`)

// isComment reports whether a row is a log's "#Version: 1.0", or the copyright notice below a report.
func (t *table) isComment(r *record, row *cells) bool {
	first := r.raw[0]
	return first == '#' && r.notEvent && !r.open && (row.width() == 1 || t.layout.headerLine == 0) ||
		(first == '@' || first == "©"[0]) && t.minCells > 1 && row.width() == 1 && copyright.Match(r.raw)
}

// convert turns the last record into an event. inFormat1 says that it was first imported under store format 1.
func (t *table) convert(r *record, inFormat1 bool) {
	t.event = t.event[:0]
	if t.isComment(r, t.current) && !inFormat1 {
		t.noted.comments.add(r.number)
		r.event, r.fault = nil, ""
		return
	}
	_ = t.eachRow(r, t.current, func(line int64, row *cells) { // the survey has reported any ambiguity
		totals := t.survey.totals
		_, total := slices.BinarySearch(totals.lines, line)
		switch {
		case inFormat1 && t.wasLeftOut(row):
			t.noted.totals.add(line)
		case inFormat1 && total:
			t.noted.format1Totals.add(line)
			t.appendEvent(row, true)
		case total:
			t.noted.totals.add(line)
		default:
			if t.appendEvent(row, false); slices.Contains(totals.lookalikes, line) {
				t.noted.lookalikes.add(line)
			}
		}
	})
	if r.fault == "" {
		r.event = t.event
	}
}

// appendEvent adds a row to the event. keepUnits leaves numbers that have one for the rules to reject.
func (t *table) appendEvent(row *cells, keepUnits bool) {
	event := append(t.event, '{')
	// The first key has no cell to close.
	skip, escapes := len(`",`), !row.plain && countEscapes(row.joined) >= len(row.ends)
	for i := range t.columns {
		c := &t.columns[i]
		cell := row.cell(c.place)
		switch {
		case len(cell) == 0, t.Null != nil && slices.Contains(t.Null, string(cell)):
			continue
		case c.Number && c.style.mark == point && isPlain(cell):
		case c.Number && isNoValue(cell):
			continue
		case c.Number:
			cell = t.plainNumber(c.style, cell, keepUnits)
		case c.Boolean && (bytes.EqualFold(cell, []byte("true")) || bytes.EqualFold(cell, []byte("false"))):
			cell = bytes.ToLower(cell)
		}
		if event, skip = appendShort(event, c.key[skip:]), 0; escapes {
			event = appendEscaped(event, cell)
		} else {
			event = appendShort(event, cell)
		}
	}
	if skip == 0 {
		event = append(event, '"')
	}
	t.event = append(event, '}')
}

// plainNumber returns a number as JSON writes it, valid until the next call.
// What is no number in the column's style is left for the rules to reject.
func (t *table) plainNumber(style *numberStyle, cell []byte, keepUnit bool) []byte {
	var n number
	if !n.parse(cell) || !n.fits[style.mark] || n.unit != "" && (keepUnit || n.unit != style.unit) {
		return cell
	}
	t.digits = n.appendPlain(t.digits[:0], style.mark)
	return t.digits
}

func isPlain(cell []byte) bool {
	for _, c := range cell {
		if !isDigit(c) && c != '.' {
			return false
		}
	}
	return true
}

// repeatsHeader reports whether the row is the header again, as in files that
// were joined. With one column a value could be taken for it.
func (t *table) repeatsHeader() bool {
	for i, name := range t.layout.names[:t.minCells] {
		cell := bytes.TrimPrefix(t.cell(i), []byte("\uFEFF"))
		if len(cell) != len(name) || !strings.EqualFold(string(cell), name) {
			return false
		}
	}
	return t.minCells > 1
}
