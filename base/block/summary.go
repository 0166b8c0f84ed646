package block

import (
	"bytes"
	"math/bits"
	"slices"
	"sync"

	"counterd/base/datum"
)

var groupers = sync.Pool{New: func() any { return new(Grouper) }}

// NewGrouper lends a grouper, which is large. Release gives it back.
func NewGrouper() *Grouper { return groupers.Get().(*Grouper) }

// Release ends the use of g.
func (g *Grouper) Release() {
	g.block = nil
	groupers.Put(g)
}

// FieldSet has a bit for each of some fields.
type FieldSet uint64

// WorthSummaries returns the sets of fields whose totals are far smaller than the block, or
// zeros: the first field alone, with those that have fewest values, and with the second.
func (b *Block) WorthSummaries() (first, fewest, leading FieldSet) {
	sections := b.Fields[0].Entries
	if sections*64 > b.Rows || len(b.Fields) == 1 {
		return 0, 0, 0
	}
	var room [64]int
	fields, combinations := room[:0], sections
	for field := 1; field < min(len(b.Fields), len(room)); field++ {
		fields = append(fields, field)
	}
	slices.SortStableFunc(fields, func(x, y int) int { return b.Fields[x].Entries - b.Fields[y].Entries })
	for _, field := range fields {
		if combinations *= b.Fields[field].Entries; combinations*16 > b.Rows {
			break
		}
		fewest |= 1 | 1<<field
	}
	if sections*b.Fields[1].Entries*6 <= b.Rows && fewest&2 == 0 {
		leading = 1 | 2
	}
	return 1, fewest, leading
}

// Summary returns a block that has the totals of b's packed columns by some of its fields,
// the first among them. Its other fields are empty. It is nil if that cannot be one small block.
func (b *Block) Summary(kept FieldSet) []byte {
	var fields []int
	for rest := kept; rest != 0; rest &= rest - 1 {
		fields = append(fields, bits.TrailingZeros64(uint64(rest)))
	}
	if kept == 0 {
		return nil
	}
	g := NewGrouper()
	defer g.Release()
	g.Select(b, 0, b.Rows)
	members := g.Group(fields, kept&(kept+1) == 0)
	places, order := make([]int32, len(members)), make([]int, len(members))
	for k := range members {
		places[k], order[k] = int32(k*len(b.Columns)), k
	}
	totals := make([]datum.Total, len(members)*len(b.Columns))
	for i := range b.Columns {
		if c := &b.Columns[i]; !c.IsRaw() {
			g.Fold(c, totals[i:], places)
		}
	}
	slices.SortFunc(order, func(x, y int) (order int) {
		for i := 0; i < len(fields) && order == 0; i++ {
			f := &b.Fields[fields[i]]
			order = bytes.Compare(f.Piece(int(members[x])), f.Piece(int(members[y])))
		}
		return order
	})
	blocks, _ := Build(func(out *Builder) { // an error leaves no blocks
		columns, pieces := out.ColumnsOf(nil, b), make([][]byte, len(b.Fields))
		for _, k := range order {
			for _, field := range fields {
				pieces[field] = b.Fields[field].Piece(int(members[k]))
			}
			out.Pieces(pieces)
			for i, column := range columns {
				out.addTotal(column, &totals[int(places[k])+i])
			}
		}
	})
	// A group that has only raw cells would be missing.
	var summary Block
	if len(blocks) != 1 || len(blocks[0].Raw) > 0 || summary.Parse(blocks[0].Main) != nil || summary.Rows != len(members) {
		return nil
	}
	return blocks[0].Main
}

func (b *Builder) addTotal(column int, total *datum.Total) {
	switch total.Kind {
	case 0:
	case datum.KindInt:
		b.AddInt(column, int64(total.Number.Lo))
	case datum.KindSpoilt:
		b.Add(column, datum.Value{Kind: total.Kind})
	default:
		b.AddNumber(column, total.Kind, total.Number)
	}
}
