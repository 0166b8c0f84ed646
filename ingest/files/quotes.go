package files

import (
	"bytes"
	"errors"
	"io"
)

// maxJoinedSize bounds lines that stray quotes have joined, whose events travel as one record.
const maxJoinedSize = MaxRecordSize / 16

var errJoined = errors.New("a quote opens a cell that runs over several lines, but those look like rows of their own; " +
	"if they are, remove the quote; if they are one cell, remove its line breaks")

// eachRow visits the cells of a record that is no fault: usually one row.
//
// Many writers of TSV quote nothing, so a cell may start with a quote and a cell
// some lines down end with one. Where the first and last of those lines are whole
// rows by themselves, all are read so. They stay one record, since a file is
// known by its records. CSV has quoting, so there they are reported as ambiguous.
func (t *table) eachRow(r *record, row *cells, visit func(line int64, row *cells)) (ambiguity error) {
	if r.moreLines > 0 {
		rows, whole, outerWhole := 0, 0, true
		t.eachLine(r, func(line int64, row *cells) {
			if rows++; t.isWholeRow(row) {
				whole++
			} else if line == r.number || line == r.number+int64(r.moreLines) {
				outerWhole = false
			}
		})
		switch hasNumbers := count(t.columns, func(c column) bool { return c.Number }) > 0; {
		case !outerWhole || t.minCells == 1 || t.separator != '\t' && !hasNumbers:
		case t.separator == '\t' && whole == rows && len(r.event) <= maxJoinedSize:
			r.fault = ""
			t.eachLine(r, visit)
			return nil
		default:
			ambiguity = errJoined
		}
	}
	if r.fault == "" {
		visit(r.number, row)
	}
	return ambiguity
}

// eachLine visits each line of a record as a row in which quotes are text.
func (t *table) eachLine(r *record, visit func(line int64, row *cells)) {
	p := rows{text: &text{buffer: r.event, err: io.EOF, eol: t.eol}, separator: t.separator, maxCells: maxColumns}
	for line := r.number; len(p.rest()) > 0; line++ {
		end, _ := p.lineEnd(0) // the record is within the limit
		if _, err := p.split(end, false); err != nil || p.width() > 0 {
			visit(line, &p.cells)
		}
		p.start += end
	}
}

func (t *table) isWholeRow(row *cells) bool {
	if !t.fits(row) {
		return false
	} else if t.separator == '\t' { // which no cell holds
		return true
	}
	return count(t.columns, func(c column) bool {
		return c.Number && !new(number).parse(bytes.Trim(row.cell(c.place), `"`))
	}) == 0
}
