// Package output prints rows as an aligned table, CSV or JSON.
//
// Users' text stays text: it cannot steer a terminal, and a spreadsheet does
// not take it for a formula.
package output

import (
	"bufio"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Format is a way to print rows.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	// TSV is CSV with tabs.
	TSV  Format = "tsv"
	JSON Format = "json"
	// JSONLines is an object a line, with no array around them.
	JSONLines Format = "jsonl"
)

// Cell is one value of a row. The zero Cell is a missing value.
type Cell struct {
	text string
	kind kind
}

type kind uint8

const (
	missing kind = iota
	text
	literal // valid JSON as it stands
)

// Text is a cell of any bytes.
func Text(s string) Cell { return Cell{s, text} }

// Number is a cell of a decimal number that counterd wrote, such as "-3.14".
func Number(digits string) Cell { return Cell{digits, literal} }

// Int is a cell of a whole number.
func Int(n int64) Cell { return Number(strconv.FormatInt(n, 10)) }

// Time is a cell of an instant, in UTC to the millisecond.
func Time(t time.Time) Cell {
	// Only plain RFC 3339 takes the time package's fast path.
	text, milli := t.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339), t.Nanosecond()/1e6
	return Text(string(append(text[:len(text)-1], '.', byte('0'+milli/100), byte('0'+milli/10%10), byte('0'+milli%10), 'Z')))
}

// Value returns a cell's text, and false if it is missing.
func (c Cell) Value() (string, bool) { return c.text, c.kind != missing }

// Buffer gathers output into writes that are few enough not to slow a large result.
func Buffer(w io.Writer) *bufio.Writer { return bufio.NewWriterSize(w, 64<<10) }

// Printer prints rows as they come. JSON is one array of objects, a row a line.
type Printer struct {
	// In CSV and TSV, Raw leaves text as it is even if a spreadsheet would run it, and Null stands for a missing value.
	Raw  bool
	Null string

	out     *bufio.Writer
	format  Format
	columns []string
	table   table
	csv     *csv.Writer
	fields  []string
	rows    int
}

// New starts the output. Nothing is written until there are rows, or the caller has closed it.
func New(w io.Writer, format Format, columns ...string) *Printer {
	p := &Printer{out: Buffer(w), format: format}
	header := make([]Cell, len(columns))
	for i, name := range columns {
		header[i] = Text(name)
		p.columns = append(p.columns, string(appendJSON(nil, name))+":")
	}
	switch format {
	case JSON:
		_ = p.out.WriteByte('[')
		return p
	case JSONLines:
		return p
	case CSV, TSV:
		if p.csv = csv.NewWriter(p.out); format == TSV {
			p.csv.Comma = '\t'
		}
	}
	_ = p.Row(header...) // the buffer keeps a write error for Close
	return p
}

// Row prints one cell for each column.
func (p *Printer) Row(cells ...Cell) error {
	p.rows++
	switch p.format {
	case JSON, JSONLines:
		return p.jsonRow(cells)
	case CSV, TSV:
		return p.csvRow(cells)
	}
	if p.table.add(cells); p.rows%tableBlock == 0 {
		return p.table.flush(p.out)
	}
	return nil
}

func (p *Printer) jsonRow(cells []Cell) error {
	line := p.out.AvailableBuffer()
	if p.format == JSON {
		if p.rows > 1 {
			line = append(line, ',')
		}
		line = append(line, '\n')
	}
	line = append(line, '{')
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		switch line = append(line, p.columns[i]...); cell.kind {
		case missing:
			line = append(line, "null"...)
		case text:
			line = appendJSON(line, cell.text)
		case literal:
			line = append(line, cell.text...)
		}
	}
	if line = append(line, '}'); p.format == JSONLines {
		line = append(line, '\n')
	}
	_, err := p.out.Write(line)
	return err
}

func (p *Printer) csvRow(cells []Cell) error {
	p.fields = p.fields[:0]
	for _, cell := range cells {
		if cell.kind == text && !p.Raw {
			cell.text = forSpreadsheet(cell.text)
		} else if cell.kind == missing {
			cell.text = p.Null
		}
		p.fields = append(p.fields, cell.text)
	}
	if len(p.fields) == 1 && p.fields[0] == "" {
		p.csv.Flush()
		_, err := p.out.WriteString("\"\"\n") // readers skip a blank line
		return err
	}
	return p.csv.Write(p.fields)
}

// Flush writes the rows so far, for output that comes slowly.
func (p *Printer) Flush() error {
	if p.csv != nil {
		p.csv.Flush()
	}
	_ = p.table.flush(p.out) // out reports the same error
	return p.out.Flush()
}

// Close ends the output, and reports any error in writing it.
func (p *Printer) Close() error {
	if p.format == JSON {
		_, _ = p.out.WriteString("\n]\n")
	}
	return p.Flush()
}

// isPlain reports whether s is printable ASCII with no quote or backslash, which no format has to escape.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendJSON(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // it reports bytes that are not UTF-8, but writes U+FFFD for them
	return dst
}

// ForTerminal escapes control characters, invisible ones and bytes that are
// not UTF-8, as Go does.
func ForTerminal(s string) string {
	if isPlain(s) {
		return s
	}
	var escaped strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			escaped.WriteString(s[:size])
		} else {
			escaped.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return escaped.String()
}

// forSpreadsheet puts an apostrophe before text that would be run as a formula.
func forSpreadsheet(s string) string {
	start := strings.TrimLeft(s, " ")
	if start == "" || !strings.ContainsRune("=+-@\t\r\n", rune(start[0])) {
		return s
	}
	if digits := start[1:]; start[0] == '-' && digits != "" && strings.Trim(digits, "0123456789.") == "" {
		return s // a negative number
	}
	return "'" + s
}
