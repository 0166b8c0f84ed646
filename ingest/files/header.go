package files

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"counterd/counters/rules"
)

const (
	// sampleRows is how many rows the layout is told from.
	sampleRows = 200
	// maxTitleRows is how many of them may stand above the header.
	maxTitleRows = 30
)

// layout is one reading of the start of a CSV or TSV file.
type layout struct {
	separator byte
	// names are the columns', and headerLine is zero if the file has no header.
	names      []string
	headerLine int64
	// sample holds the first rows of data.
	sample [][]string
	// score is higher for the likelier reading.
	score []int
}

// sample returns the first rows of head that are not blank, and their lines.
func sample(head []byte, eol, separator byte) (cells [][]string, lines []int64) {
	p := rows{text: &text{buffer: head, err: io.EOF, eol: eol}, separator: separator, maxCells: maxColumns}
	for r := (record{}); len(cells) < sampleRows && p.row(&r) == nil; {
		if len(r.raw) > 0 && r.fault == "" && (!r.open || len(head) < headSize || len(cells) == 0) {
			row := make([]string, len(p.ends))
			for i := range row {
				row[i] = string(p.cell(i))
			}
			cells, lines = append(cells, row), append(lines, r.number)
		}
	}
	return cells, lines
}

// fold makes "Item ID" and "item_id" one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || r == '\uFEFF' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func count[T any](items []T, wanted func(T) bool) (n int) {
	for _, item := range items {
		if wanted(item) {
			n++
		}
	}
	return n
}

// chooseLayout finds the separator and the header. The header is the row that
// names most of the stream's fields, among those below nothing but titles.
func chooseLayout(head []byte, eol byte, format string, o *Options) (best layout, err error) {
	separators := []byte(",;\t|")
	if format == TSV {
		separators = []byte("\t,;|")
	}
	var first []string
	for _, separator := range separators {
		cells, lines := sample(head, eol, separator)
		if first == nil && len(cells) > 0 {
			first = cells[0]
		}
		for _, l := range o.layouts(cells, lines) {
			if l.separator = separator; slices.Compare(l.score, best.score) > 0 {
				best = l
			}
		}
	}
	switch {
	case o.Columns != nil && len(o.Fields) > 0 && o.named(o.Columns) == 0:
		return best, fmt.Errorf("--columns names none of the fields that the stream reads: %s", o.fieldNames())
	case best.score == nil, best.score[0] == 0 && len(o.Fields) > 0 && o.Columns == nil:
		return best, fmt.Errorf("read as %s, it has no header that names a field that the stream reads (%s): its first row is %.200q; "+
			"give --columns if it has no header, or --format if it is not %[1]s", strings.ToUpper(format), o.fieldNames(), strings.Join(first, string(separators[0])))
	}
	return best, nil
}

// named counts the stream's fields that a row names.
func (o *Options) named(row []string) int {
	names := map[string]bool{}
	for _, name := range row {
		names[fold(name)] = true
	}
	return count(o.Fields, func(f rules.Input) bool { return names[fold(f.Name)] })
}

// layouts returns the readings of some rows.
func (o *Options) layouts(cells [][]string, lines []int64) (all []layout) {
	fits := func(names []string, rows [][]string) int {
		if len(names) == 1 { // any text fits one column
			return 0
		}
		return count(rows, func(row []string) bool { return len(row) == len(names) })
	}
	if o.Columns != nil {
		return []layout{{names: o.Columns, sample: cells, score: []int{fits(o.Columns, cells)}}}
	}
	widestTitle := 0
	for i, row := range cells[:min(len(cells), maxTitleRows+1)] {
		filled, named := count(row, func(cell string) bool { return cell != "" }), o.named(row)
		// A header may lack a name or two, so a row that is barely fuller than one above is data.
		isBelowTitles := filled > widestTitle+1 || named > 1 || widestTitle == 1 && (filled == 2 || named == 1)
		if i == 0 || isBelowTitles && (named > 0 || fits(row, cells[:i]) == 0) {
			all = append(all, layout{names: row, headerLine: lines[i], sample: cells[i+1:], score: []int{named, fits(row, cells[i+1:])}})
		}
		widestTitle = max(widestTitle, filled)
	}
	return all
}

// column says what becomes of a cell.
type column struct {
	rules.Input
	place int
	// key is the JSON between the text of the last cell and that of this one: `","name":"`.
	key []byte
	// style is the survey's, for a column that the stream reads as numbers.
	style *numberStyle
}

// chooseColumns gives each of the stream's fields the column of its name, or of
// one that differs only in case and spacing. Other columns keep their own names.
func chooseColumns(names []string, fields []rules.Input) (columns []column, err error) {
	taken := make([]bool, len(names))
	for _, field := range fields {
		same := func(name string) bool { return name == field.Name }
		if !slices.ContainsFunc(names, same) {
			same = func(name string) bool { return fold(name) == fold(field.Name) && name != "" }
		}
		place := slices.IndexFunc(names, same)
		if place < 0 {
			continue
		} else if other := slices.IndexFunc(names[place+1:], same); other >= 0 {
			return nil, fmt.Errorf("columns %d and %d are both named %q, which the stream reads; rename one", place+1, place+other+2, field.Name)
		}
		columns, taken[place] = append(columns, column{Input: field, place: place}), true
	}
	for place, name := range names {
		if name != "" && !taken[place] {
			columns = append(columns, column{Input: rules.Input{Name: name}, place: place})
		}
	}
	slices.SortStableFunc(columns, func(a, b column) int { return a.place - b.place })
	for i := range columns {
		key := append(appendString([]byte(`",`), []byte(columns[i].Name)), `:"`...)
		columns[i].key = slices.Grow(key, shortSize)
	}
	return columns, nil
}

// isLegacyText reports whether head has bytes outside ASCII, and none that make UTF-8.
func isLegacyText(head []byte) bool {
	head = head[:bytes.LastIndexAny(head, "\r\n")+1]
	valid := bytes.ToValidUTF8(head, nil)
	return len(valid) < len(head) && !slices.ContainsFunc(valid, func(c byte) bool { return c > unicode.MaxASCII })
}
