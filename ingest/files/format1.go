package files

import (
	"bytes"
	"regexp"
	"slices"

	"counterd/base/decimal"
)

// format1Totals repeats the rule by which store format 1 left out total rows. That rule
// counted most totals as events. A replay must do the same, or it would find too few events
// and never cover their buckets.
type format1Totals struct {
	// sum is of the first column of numbers, in so many rows.
	sum  decimal.Number
	rows int
}

var format1Label = regexp.MustCompile(`(?i)^((grand )?totals?|sum):?$`)

// wasLeftOut reports whether format 1 left a row out. It must see every row, in order.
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
