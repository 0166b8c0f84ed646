package rules

import (
	"math/bits"

	"counterd/base/datum"
	"counterd/base/decimal"
)

// Cell is a stored counter, and its place in a summed row.
type Cell struct {
	*Counter
	where  []*test
	slot   int
	Offset int
	bit    uint64
}

// In a summed row a count is 4 bytes; a sum, min or max is a byte that says it
// is set, and its number; a unique is its place among the aggregator's sets, plus one.
func cellWidth(kind datum.Kind) int {
	if kind == datum.KindInt || kind == datum.KindUnique {
		return 4
	}
	return 1 + decimal.Size
}

// Which counts an event adds to is a bit set. A count with no test has alwaysBit,
// and one with a single equality has that test's bit. Other counts get a bit from
// firstOwnBit up; once those run out, they are added as sums are.
const (
	alwaysBit   = 1
	firstOwnBit = 1 << 32
)

// layOutCells puts the counts that have bits first. Those with the same bit share a place.
func (r *Rule) layOutCells() {
	var placed uint64
	own := uint64(firstOwnBit)
	for i := range r.Cells {
		c := &r.Cells[i]
		switch {
		case c.Kind != datum.KindInt:
		case len(c.where) == 0:
			c.bit = alwaysBit
		case len(c.where) == 1 && c.where[0].bit != 0:
			c.bit = c.where[0].bit
		default:
			c.bit, own = own, own<<1
		}
		if c.bit == 0 || c.bit >= firstOwnBit {
			r.others = append(r.others, c)
		}
		if c.bit != 0 {
			offset := &r.CountOffsets[bits.TrailingZeros64(c.bit)]
			if placed&c.bit == 0 {
				*offset, placed = uint8(r.RowWidth), placed|c.bit
				r.RowWidth += cellWidth(c.Kind)
			}
			c.Offset = int(*offset)
		}
	}
	r.counts = placed % firstOwnBit
	for _, c := range r.others {
		if c.bit == 0 {
			c.Offset = r.RowWidth
			r.RowWidth += cellWidth(c.Kind)
		}
	}
}
