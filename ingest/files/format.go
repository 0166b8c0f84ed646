package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"counterd/counters/rules"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The formats.
const (
	JSON = "json" // JSON Lines, an array of objects, or objects spread over lines
	CSV  = "csv"
	TSV  = "tsv"
	Text = "text"
)

// TextField holds each line of plain text.
const TextField = "line"

// Options say how to read a file. The zero value tells all from its name and content.
type Options struct {
	Format string
	// Encoding is a name such as windows-1252. A byte-order mark overrides it.
	Encoding string
	// Columns name those of a CSV or TSV file that has no header.
	Columns []string
	Cells
	// Fields are those that the stream reads. A header's names are matched to them.
	Fields []rules.Input
}

// Cells says what a file's values mean.
type Cells struct {
	// Null lists the words that stand for a missing value.
	Null []string `json:"null,omitempty"`
	// Decimal is "point" or "comma", the mark before a fraction.
	Decimal string `json:"decimal,omitempty"`
	// Totals is empty, [TotalsSkip], [TotalsCount] or [TotalsOff].
	Totals string `json:"totals,omitempty"`
}

func (o *Options) reads(field string) bool {
	return slices.ContainsFunc(o.Fields, func(f rules.Input) bool { return f.Name == field })
}

func (o *Options) fieldNames() string {
	var names []string
	for _, f := range o.Fields {
		names = append(names, f.Name)
	}
	return strings.Join(names, ", ")
}

// record is one record of a file. Its bytes are valid until the next is read.
type record struct {
	// raw is the input of the running hash. It depends on no option but the format, and only grows
	// if the record is appended to. It is empty if the parser found no record.
	raw []byte
	// event is JSON on one line or, with a fault, the text to show. It is empty if
	// the record is left out. A table's is the row's text until it is converted.
	event  []byte
	number int64
	fault  string
	// moreLines is how many lines a row has after its first.
	moreLines int32
	// open says that the file ends in the record, with no line end.
	open bool
	// notEvent is set for a record that does not even have the shape of an event, such as a comment or a title.
	notEvent bool
	// converted says that event is final.
	converted bool
}

// keptBytes is how much of a faulty record is shown.
const keptBytes = 1024

var tooLarge = fmt.Sprintf("the record is over the limit of %d MiB", MaxRecordSize>>20)

// A parser reads the next record, or returns io.EOF.
type parser func(*record) error

func decode(from io.Reader, encoding string) (io.Reader, error) {
	if encoding == "" {
		return from, nil
	}
	found, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %.40q; try utf-8, utf-16le or windows-1252", encoding)
	} else if found == unicode.UTF8 { // whose decoder would hide bad bytes
		return from, nil
	}
	return transform.NewReader(from, found.NewDecoder()), nil
}

var byteOrderMarks = map[string]string{"\xef\xbb\xbf": "utf-8", "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be"}

// openText returns the content as UTF-8.
func openText(c *content, o *Options) (*text, error) {
	start := make([]byte, 3)
	n, err := io.ReadFull(c, start)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	start = start[:n]
	for mark, encoding := range byteOrderMarks {
		if rest, found := bytes.CutPrefix(start, []byte(mark)); found {
			start, o.Encoding = rest, encoding
			break
		}
	}
	from, err := decode(io.MultiReader(bytes.NewReader(start), c), o.Encoding)
	return &text{from: from, pipe: c.pipe}, err
}

var binaryKinds = map[string]string{
	"PK\x03\x04": "a zip archive or a spreadsheet", "\xd0\xcf\x11\xe0": "a spreadsheet", "PAR1": "Parquet", "Obj\x01": "Avro",
	"BZh91AY": "a bzip2 archive", "\xfd7zXZ": "an xz archive", "\x04\x22\x4d\x18": "an lz4 archive", "\x1f\x8b": "compressed twice", "%PDF-": "a PDF",
}

func checkIsText(head []byte) error {
	const readable = "import reads JSON, CSV, TSV and plain text, as they are or in gzip or zstd"
	for magic, kind := range binaryKinds {
		if bytes.HasPrefix(head, []byte(magic)) {
			return fmt.Errorf("it is %s; %s", kind, readable)
		}
	}
	if bytes.IndexByte(head[:min(len(head), 128)], 0) >= 0 {
		return fmt.Errorf("it is not text, or is UTF-16 and needs --encoding utf-16le; %s", readable)
	}
	return nil
}

var (
	extensions = map[string]string{".json": JSON, ".jsonl": JSON, ".ndjson": JSON, ".csv": CSV, ".tsv": TSV, ".tab": TSV}

	startsArray    = regexp.MustCompile(`^\s*\[\s*(\{|\]\s*$|$)`)
	startsIndented = regexp.MustCompile(`^\s*\{(.*[{\[,])?\s*[\r\n][ \t]*"`)
	hasObjectLine  = regexp.MustCompile(`(?m)^\s*\{\s*"`)
)

// sniffSize is how much of the head is matched against patterns.
const sniffSize = 4 << 10

func (o *Options) chooseFormat(name string, head []byte) string {
	name = strings.ToLower(name)
	for _, archive := range []string{".gz", ".gzip", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, archive)
	}
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	head = head[:min(len(head), sniffSize)]
	switch named := extensions[filepath.Ext(name)]; {
	case o.Format != "":
		return o.Format
	case bytes.HasPrefix(first, []byte("{")) && json.Valid(first), startsArray.Match(head), startsIndented.Match(head):
		return JSON
	case named != "":
		return named
	case o.Columns != nil:
		return CSV
	case o.reads(TextField):
		return Text
	case hasObjectLine.Match(head):
		return JSON
	case len(o.Fields) == 0:
		return Text
	}
	return CSV
}

// chooseParser sets the file up for its format.
func (f *File) chooseParser(o Options) error {
	head, err := f.text.head()
	if err != nil {
		return err
	} else if err := checkIsText(head); err != nil {
		return err
	}
	f.Unit = "line"
	switch format, start := o.chooseFormat(f.Name, head), head[:min(len(head), sniffSize)]; {
	case len(bytes.Trim(head, space)) == 0 && f.text.err != nil:
		f.parse = func(*record) error { return io.EOF }
	case format == CSV || format == TSV:
		if f.table, err = newTable(f.text, head, format, o); err != nil {
			return err
		}
		f.parse, f.at.Hash = f.table.parse, f.table.namesHash
	case o.Columns != nil:
		return fmt.Errorf("--columns is for CSV and TSV, and this is read as %s", format)
	case format == Text && len(o.Fields) > 0 && !o.reads(TextField):
		return fmt.Errorf("plain text gives only the field %q, and the stream reads %s", TextField, o.fieldNames())
	case format == Text:
		f.parse = textLines(f.text)
	case format != JSON:
		return fmt.Errorf("unknown format %.40q", format)
	case startsArray.Match(start), startsIndented.Match(start):
		f.parse, f.Unit = jsonValues(f.text, startsArray.Match(start)), "item"
		f.text.pipe = nil // the decoder reads ahead, so a pause says nothing
	default:
		f.parse = jsonLines(f.text)
	}
	return nil
}
