package block

import (
	"counterd/base/datum"
)

// Grouper adds up some rows of a block by some of its fields, a column at a time.
// Call Select, then Keep for each filter, then Group, then Fold for each column.
type Grouper struct {
	block    *Block
	from, to int
	// rows are those that the filters have kept, if there were any.
	rows     []uint16
	filtered bool

	// Either ids has a number for each row, or the groups are consecutive
	// rows that end at ends. members has a row of each group, and groupIDs its id.
	ids, ends         []uint16
	members, groupIDs []uint16

	// Indexes are masked, which spares the inner loops their bounds checks.
	room [6][MaxRows]uint16
	// byID has each id's group, and sums its sum. Both are zero between calls.
	byID [MaxRows]uint16
	sums [MaxRows]int64
}

const mask = MaxRows - 1

// Filter has, for each code of a field, 1 to keep its rows and otherwise 0.
type Filter [MaxRows]uint8

var ascending, zeros = func() (all [MaxRows + 1]uint16) {
	for i := range all {
		all[i] = uint16(i)
	}
	return all
}(), [MaxRows]uint16{}

// Select starts on the rows from one up to another.
func (g *Grouper) Select(b *Block, from, to int) {
	g.block, g.from, g.to, g.rows, g.filtered = b, from, to, ascending[from:to], false
}

// Keep leaves out the rows that a filter on a field does not pass.
func (g *Grouper) Keep(field int, filter *Filter) {
	f, kept := &g.block.Fields[field], &g.room[0]
	if !g.filtered && f.codes.width == 1 {
		g.rows = keepRange(kept, f.codes.data[g.from:g.to], g.from, filter)
	} else {
		codes, n := g.codes(f), 0
		for i, row := range g.rows[:len(codes)] {
			kept[n&mask], n = row, n+int(filter[codes[i]&mask])
		}
		g.rows = kept[:n]
	}
	g.filtered = true
}

func keepRange(kept *[MaxRows]uint16, codes []uint8, from int, filter *Filter) []uint16 {
	n := 0
	for i, code := range codes {
		kept[n&mask], n = uint16(from+i), n+int(filter[code])
	}
	return kept[:n]
}

// codes returns those of the kept rows. They last until the next call.
func (g *Grouper) codes(f *Field) []uint16 {
	out := g.room[1][:len(g.rows)]
	switch {
	case f.codes.width == 1:
		gather(out, f.codes.data, g.rows)
	case f.codes.width == 2 && g.filtered:
		gather(out, cast[uint16](f.codes.data), g.rows)
	case f.codes.width == 2:
		return cast[uint16](f.codes.data)[g.from:g.to]
	case f.Entries == 1:
		return zeros[:len(g.rows)]
	default:
		return g.rows
	}
	return out
}

func gather[T integer](out []uint16, codes []T, rows []uint16) {
	for i, row := range rows[:len(out)] {
		out[i] = uint16(codes[row])
	}
}

// Group divides the kept rows by some fields, and returns a row of each group. Two groups may
// have the same pieces. adjacent says that rows with the same pieces follow each other.
func (g *Grouper) Group(fields []int, adjacent bool) (members []uint16) {
	combinations := 1
	for _, field := range fields {
		combinations = min(combinations*g.block.Fields[field].Entries, MaxRows+1)
	}
	g.ids, g.ends = nil, nil
	switch rows := len(g.rows); {
	case rows == 0:
		g.members = nil
	case combinations == 1:
		g.members, g.ends = g.rows[:1], ascending[rows:rows+1]
	case adjacent:
		g.groupAdjacent(fields)
	case combinations <= min(MaxRows, 2*rows):
		g.groupByCodes(fields, combinations)
	default:
		g.members, g.ends = g.rows, ascending[1:rows+1]
	}
	return g.members
}

func (g *Grouper) groupAdjacent(fields []int) {
	ends, n := &g.room[3], 0
	// Rows differ where this does: the codes of one field, or a count of the changes in several.
	keys := g.codes(&g.block.Fields[fields[0]])
	for _, field := range fields[1:] {
		keys = append(g.room[2][:0], keys...)
		codes, changes := g.codes(&g.block.Fields[field])[:len(keys)], uint16(0)
		key, code := keys[0], codes[0]
		for i := range keys {
			if keys[i]^key|(codes[i]^code) != 0 {
				changes++
			}
			key, code, keys[i] = keys[i], codes[i], changes
		}
	}
	last := keys[0]
	for i, key := range keys {
		ends[n&mask] = uint16(i)
		n, last = n+int((uint32(key^last)+0xffff)>>16), key // one more if they differ, without a branch
	}
	ends[n&mask] = uint16(len(keys))
	g.ends, g.members = ends[:n+1], g.room[4][:n+1]
	for k, end := range g.ends {
		g.members[k] = g.rows[end-1]
	}
}

func (g *Grouper) groupByCodes(fields []int, combinations int) {
	g.ids = append(g.room[2][:0], g.codes(&g.block.Fields[fields[0]])...)
	for _, field := range fields[1:] {
		f := &g.block.Fields[field]
		ids, entries := g.ids, uint16(f.Entries)
		for i, code := range g.codes(f)[:len(ids)] {
			ids[i] = ids[i]*entries + code
		}
	}
	rows, byID := g.rows[:len(g.ids)], &g.byID
	for i, id := range g.ids {
		byID[id&mask] = rows[i] + 1
	}
	g.members, g.groupIDs = g.room[4][:0], g.room[5][:0]
	for id, row := range byID[:combinations] {
		if row != 0 {
			g.members, g.groupIDs, byID[id] = append(g.members, row-1), append(g.groupIDs, uint16(id)), 0
		}
	}
}

// Fold merges a column's cells into the totals of their groups: group k's is at places[k].
// It returns by how much their sets have grown. A group without such a cell may get a sum of zero.
func (g *Grouper) Fold(c *Column, totals []datum.Total, places []int32) (grown int) {
	if c.presence&summable == 0 {
		return g.foldEach(c, totals, places)
	}
	switch c.values.width {
	case 1:
		sumGroups(g, cast[int8](c.values.data))
	case 2:
		sumGroups(g, cast[int16](c.values.data))
	case 4:
		sumGroups(g, cast[int32](c.values.data))
	case 8:
		sumGroups(g, cast[int64](c.values.data))
	}
	at := g.groupIDs
	if g.ids == nil {
		at = ascending[:]
	}
	for k, place := range places {
		sum := &g.sums[at[k]&mask]
		addNumber(&totals[place], c.Kind, *sum, c.scale)
		*sum = 0
	}
	return 0
}

// sumGroups fills g.sums: by id, or else by group.
func sumGroups[T integer](g *Grouper, values []T) {
	sums := &g.sums
	switch {
	case g.ids != nil && g.filtered:
		rows := g.rows[:len(g.ids)]
		for i, id := range g.ids {
			sums[id&mask] += int64(values[rows[i]])
		}
	case g.ids != nil:
		values = values[g.from:g.to][:len(g.ids)]
		for i, id := range g.ids {
			sums[id&mask] += int64(values[i])
		}
	case g.filtered:
		start := uint16(0)
		for k, end := range g.ends {
			var sum int64
			for _, row := range g.rows[start:end] {
				sum += int64(values[row])
			}
			sums[k&mask], start = sum, end
		}
	default:
		sumRanges(sums, values[g.from:g.to], g.ends)
	}
}

// sumRanges takes differences of a running sum, since a loop for each of many short ranges would be mispredicted.
func sumRanges[T integer](sums *[MaxRows]int64, values []T, ends []uint16) {
	var running, before int64
	if len(ends) == 1 {
		for _, n := range values {
			running += int64(n)
		}
		sums[0] = running
		return
	}
	for i, n := range values {
		running += int64(n)
		sums[i&mask] = running
	}
	for k, end := range ends {
		running = sums[(end-1)&mask]
		sums[k&mask], before = running-before, running
	}
	clear(sums[len(ends):len(values)])
}

func (g *Grouper) foldEach(c *Column, totals []datum.Total, places []int32) (grown int) {
	if g.ids != nil {
		for k, id := range g.groupIDs {
			g.byID[id] = uint16(k)
		}
		defer clear(g.byID[:g.groupIDs[len(g.groupIDs)-1]+1])
	}
	k := 0
	for i, row := range g.rows {
		if g.ids != nil {
			k = int(g.byID[g.ids[i]])
		} else if i == int(g.ends[k]) {
			k++
		}
		total := &totals[places[k]]
		grown -= total.SetSize()
		g.block.Fold(c, int(row), total)
		grown += total.SetSize()
	}
	return grown
}
