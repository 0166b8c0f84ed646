package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxColumns is a little over a spreadsheet's.
const maxColumns = 20_000

// rows splits text into rows of cells, as RFC 4180 does. Unlike encoding/csv it
// takes a quote inside an unquoted cell as text, and a bad quote costs one line
// rather than all of them up to the next quote.
type rows struct {
	*text
	separator byte
	// maxCells is the most that a row over several lines may have.
	maxCells int
	// cells are the last row's.
	cells
}

// cells is one row.
type cells struct {
	// joined holds them with cellEnd between; ends says where each ends.
	joined []byte
	ends   []int
	// plain says that they are known to hold nothing that JSON escapes.
	plain bool
}

const cellEnd = 0x1f

func (p *cells) cell(i int) []byte {
	start := 0
	if i > 0 {
		start = p.ends[i-1] + 1
	}
	return p.joined[start:p.ends[i]]
}

// width is the number of cells up to the last that is not empty.
func (p *cells) width() int {
	n := len(p.ends)
	for n > 0 && len(p.cell(n-1)) == 0 {
		n--
	}
	return n
}

var (
	errBadQuote  = errors.New("a quoted cell must end with a quote just before the separator, and any quote inside it must be doubled")
	errOpenQuote = errors.New("a quoted cell is never closed")
	errWideRow   = fmt.Errorf("the row is over the limit of %d cells", maxColumns)
)

// row takes the next row into r, whose event is its text. A row of empty cells leaves r.raw empty.
func (p *rows) row(r *record) error {
	first, err := p.lineEnd(0)
	if err != nil {
		return p.skipLongLine(r, err)
	} else if first == 0 {
		return io.EOF
	}
	*r = record{number: p.taken + 1}
	end := first
	if !p.splitPlain(p.rest()[:first]) {
		if end, r.fault, err = p.splitQuoted(first); err != nil {
			return fmt.Errorf("line %d: %w", r.number, err)
		}
	}
	whole := p.rest()[:end]
	p.start += end
	if end > first {
		r.moreLines = int32(bytes.Count(whole[:end-1], []byte{p.eol}))
	}
	p.taken += 1 + int64(r.moreLines)
	r.event, r.open = trimLineEnd(whole), whole[end-1] != p.eol
	if width := p.width(); r.fault != "" {
		r.raw = r.event
	} else if width > 0 {
		r.raw = p.joined[:p.ends[width-1]]
	}
	return nil
}

// splitQuoted is split that gives up on quotes which make no sense.
func (p *rows) splitQuoted(first int) (end int, fault string, err error) {
	if end, err = p.split(first, true); err == nil {
		return end, "", nil
	}
	if errors.Is(err, errBadQuote) || errors.Is(err, errOpenQuote) && p.separator == '\t' {
		if end, err = p.split(first, false); p.separator != '\t' { // many writers of TSV know no quoting
			fault = errBadQuote.Error()
		}
	}
	if errors.Is(err, errWideRow) {
		return first, err.Error(), nil
	}
	return end, fault, err
}

// splitPlain is split for the usual line: it has no escapes, quotes around all of its cells or none,
// and no spaces around them. It reports false for any other.
func (p *rows) splitPlain(line []byte) bool {
	for len(line) > 0 && isSpace(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	if len(line) == 0 || len(line) >= maxColumns || line[0] == ' ' {
		return false
	}
	if line[0] == '"' {
		return p.splitAllQuoted(line)
	}
	ends, plain := appendPlaces(p.ends[:0], line, p.separator)
	if !plain {
		return false
	}
	joined := append(p.joined[:0], line...)
	for _, at := range ends {
		if at > 0 && isSpace(line[at-1]) || at+1 < len(line) && line[at+1] == ' ' {
			return false
		}
		joined[at] = cellEnd
	}
	p.joined, p.ends, p.plain = joined, append(ends, len(joined)), true
	return true
}

func (p *rows) splitAllQuoted(line []byte) bool {
	quotes, plain := appendPlaces(p.ends[:0], line, '"')
	if !plain || len(quotes)%2 != 0 || quotes[len(quotes)-1] != len(line)-1 {
		return false
	}
	joined, ends := p.joined[:0], quotes[:len(quotes)/2] // which overwrite only quotes that have been read
	for i := range ends {
		opening, closing := quotes[2*i], quotes[2*i+1]
		if i > 0 && (line[opening-1] != p.separator || line[opening-2] != '"') {
			return false
		}
		joined = append(appendShort(joined, line[opening+1:closing]), cellEnd)
		ends[i] = len(joined) - 1
	}
	p.joined, p.ends, p.plain = joined[:len(joined)-1], ends, true
	return true
}

// split reads the row whose first line ends at end, and returns where its last line does.
func (p *rows) split(end int, quotes bool) (_ int, err error) {
	p.joined, p.ends, p.plain = p.joined[:0], p.ends[:0], false
	first, line := end, p.rest()[:end]
	for at := 0; ; at++ {
		for at < end && line[at] == ' ' {
			at++
		}
		if quotes && at < end && line[at] == '"' {
			if at, end, err = p.quoted(at+1, end); err != nil {
				return 0, err
			}
			for line = p.rest()[:end]; at < end && line[at] != p.separator; at++ {
				if !isSpace(line[at]) {
					return 0, errBadQuote
				}
			}
		} else {
			from := at
			for at < end && line[at] != p.separator {
				at++
			}
			to := at
			for to > from && isSpace(line[to-1]) {
				to--
			}
			p.joined = appendShort(p.joined, line[from:to])
		}
		switch p.ends = append(p.ends, len(p.joined)); {
		case end > first && len(p.ends) > p.maxCells:
			return 0, errBadQuote
		case len(p.ends) > maxColumns:
			return 0, errWideRow
		case at == end:
			return end, nil
		}
		p.joined = append(p.joined, cellEnd)
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\r' || c == '\n' || c == 0x1a }

// quoted reads a cell from after its opening quote. It returns the place after
// the closing one, and the end of that line.
func (p *rows) quoted(at, end int) (_, _ int, err error) {
	for {
		line := p.rest()[:end]
		quote := bytes.IndexByte(line[at:], '"')
		if quote < 0 {
			p.joined = append(append(p.joined, trimLineEnd(line[at:])...), '\n')
			at = end
			if end, err = p.lineEnd(at); errors.Is(err, errLongLine) || err == nil && end == at {
				return 0, 0, errOpenQuote
			} else if err != nil {
				return 0, 0, err
			}
			continue
		}
		p.joined = appendShort(p.joined, line[at:at+quote])
		if at += quote + 1; at == end || line[at] != '"' {
			return at, end, nil
		}
		p.joined, at = append(p.joined, '"'), at+1
	}
}
