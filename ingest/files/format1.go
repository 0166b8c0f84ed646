package files

import (
	"bytes"
	"regexp"
	"slices"

	"counterd/base/decimal"
)

// format1Totals tells what became of the totals among records that were taken in
// store format 1. Most were events then, and a replay that lacked them would
// leave their buckets uncovered for good.
type format1Totals struct {
	// sum is of the first column of numbers, in so many rows.
	sum  decimal.Number
	rows int
}

var format1Label = regexp.MustCompile(`(?i)^((grand )?totals?|sum):?$`)

// wasLeftOut takes the next row.
func (t *table) wasLeftOut(row *cells) bool {
	f, first := &t.format1, slices.IndexFunc(t.columns, func(c column) bool { return c.Number })
	if first < 0 || len(row.cell(t.columns[first].place)) == 0 {
		return false
	}
	c := &t.columns[first]
	n, _ := decimal.Parse(t.plainNumber(c.style, row.cell(c.place), true)) // what is no number added nothing
	if n == f.sum && n != (decimal.Number{}) && f.rows > 1 && slices.ContainsFunc(bytes.Split(row.joined, []byte{cellEnd}), format1Label.Match) {
		return true
	}
	f.sum, _ = f.sum.Add(n)
	f.rows++
	return false
}
