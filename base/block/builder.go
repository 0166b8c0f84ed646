package block

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"counterd/base/datum"
	"counterd/base/decimal"
)

// A block ends once it has so many rows, cells, bytes of dictionaries or bytes of raw cells.
const (
	lookupRows = 512
	maxCells   = 64 << 10
	maxText    = 64 << 10
	maxRaw     = 128 << 10
	// From sectionRows on, it also ends where its first field changes.
	sectionRows = 1024
)

// Builder turns rows into blocks. Rows must come in order. Cells that are added
// to the same row and column are merged, and a row without cells is left out.
type Builder struct {
	// Lookups makes blocks small, for a table that is read a row at a time.
	Lookups bool

	emit    func(Encoded)
	fields  []fieldBuilder
	columns []*columnBuilder
	numbers map[string]int
	// next is the row that was asked for last, until it gets a cell.
	next                [][]byte
	rows, text, rawSize int
	// merging are the columns whose last cell is still a total.
	merging []*columnBuilder
	pieces  [][]byte
	out     encoder
	sorted  []*columnBuilder
	err     error
}

var builders = sync.Pool{New: func() any { return &Builder{numbers: map[string]int{}} }}

// NewBuilder returns a builder that hands each block to emit. The caller must Close it.
func NewBuilder(emit func(Encoded)) *Builder {
	b := builders.Get().(*Builder)
	b.emit = emit
	return b
}

// Build returns the blocks of the rows that fill adds.
func Build(fill func(*Builder)) (blocks []Encoded, err error) {
	b := NewBuilder(func(block Encoded) { blocks = append(blocks, block) })
	fill(b)
	err = b.Close()
	return blocks, err
}

// Close emits the last block. It fails if the rows were out of order.
func (b *Builder) Close() error {
	b.Flush()
	err := b.err
	clear(b.numbers)
	clear(b.pieces[:cap(b.pieces)])
	b.Lookups, b.emit, b.fields, b.columns, b.next, b.err = false, nil, b.fields[:0], b.columns[:0], nil, nil
	if cap(b.columns) <= 32 && cap(b.out.arrays) <= 2*maxText {
		builders.Put(b)
	}
	return err
}

// Column returns the number by which cells are added to a column.
func (b *Builder) Column(name string) int {
	number, known := b.numbers[name]
	if !known {
		number = len(b.columns)
		if b.columns = slices.Grow(b.columns, 1)[:number+1]; b.columns[number] == nil {
			b.columns[number] = new(columnBuilder)
		}
		name = strings.Clone(name)
		b.numbers[name], b.columns[number].name = number, name
	}
	return number
}

// Pieces starts the row whose key is the pieces joined, which must stay as they are until
// it has a cell. All rows have as many, and only a last piece may be a prefix of another.
func (b *Builder) Pieces(pieces [][]byte) { b.next = pieces }

// Row starts a row whose key is cut after each of its last so many slashes.
func (b *Builder) Row(key []byte, slashes int) {
	b.pieces = slices.Grow(b.pieces[:0], slashes+1)[:slashes+1]
	end := len(key)
	for at := end - 1; slashes > 0 && at >= 0; at-- {
		if key[at] == '/' {
			b.pieces[slashes], end, slashes = key[at+1:end], at+1, slashes-1
		}
	}
	if b.pieces[0], b.next = key[:end], b.pieces; slashes > 0 {
		b.err = errors.New("a row has too few fields")
	}
}

// open returns a column, once the row for its next cell is the last.
func (b *Builder) open(column int) *columnBuilder {
	if b.next != nil {
		b.startRow()
	}
	return b.columns[column]
}

func (b *Builder) startRow() {
	pieces, same := b.next, 0
	if b.next = nil; len(b.fields) != len(pieces) {
		if b.rows > 0 {
			b.err = errors.New("rows have different numbers of fields")
			return
		}
		b.fields = slices.Grow(b.fields[:0], len(pieces))[:len(pieces)]
	}
	if b.rows > 0 {
		order := 0
		for ; same < len(pieces); same++ {
			if order = bytes.Compare(pieces[same], b.fields[same].last); order != 0 {
				break
			}
		}
		if order == 0 {
			return
		} else if order < 0 {
			b.err = errors.New("rows are out of order")
		}
		if b.endRow(); b.over(1) || same == 0 && b.rows >= sectionRows && len(b.fields[0].ends)*64 <= b.rows {
			b.Flush()
			same = 0
		}
	}
	// While the fields before one have never changed, each of its pieces is a new one.
	ascending := true
	for i := range b.fields {
		f := &b.fields[i]
		if i < same {
			f.codes = append(f.codes, f.codes[b.rows-1])
		} else {
			b.text += f.add(pieces[i], ascending)
		}
		ascending = ascending && len(f.ends) == 1
	}
	b.rows++
}

func (b *Builder) endRow() {
	for _, c := range b.merging {
		b.rawSize += c.settle(b.rows - 1)
	}
	b.merging = b.merging[:0]
}

// over reports whether the block has reached one part in so many of a limit.
func (b *Builder) over(parts int) bool {
	rows := b.rows * parts
	// Long rows still share a block, since the index repeats its first and last.
	return rows >= MaxRows || b.Lookups && rows >= lookupRows || rows*len(b.columns) >= maxCells ||
		b.text*parts >= maxText && rows >= 4 || b.rawSize*parts >= maxRaw
}

// Empty reports whether the builder has emitted all its rows.
func (b *Builder) Empty() bool { return b.rows == 0 }

// AddInt adds a count to the current row.
func (b *Builder) AddInt(column int, n int64) { b.addPacked(b.open(column), datum.KindInt, n, 0) }

// AddNumber adds a sum, min or max.
func (b *Builder) AddNumber(column int, kind datum.Kind, n decimal.Number) {
	c := b.open(column)
	if scaled, scale, ok := c.scaled(n); ok {
		b.addPacked(c, kind, scaled, scale)
	} else {
		var data [decimal.Size]byte
		b.addRaw(c, datum.Value{Kind: kind, Data: n.Encode(data[:0])})
	}
}

// Add adds a value of any kind that can be merged.
func (b *Builder) Add(column int, v datum.Value) {
	switch v.Kind {
	case datum.KindInt:
		b.AddInt(column, v.Int())
	case datum.KindSum, datum.KindMin, datum.KindMax:
		b.AddNumber(column, v.Kind, v.Number())
	default:
		b.addRaw(b.open(column), v)
	}
}

// Copy adds a row of another block, given the numbers of its columns.
func (b *Builder) Copy(from *Block, row int, columns []int) {
	b.pieces = b.pieces[:0]
	for i := range from.Fields {
		b.pieces = append(b.pieces, from.Fields[i].Piece(row))
	}
	b.next, b.Lookups = b.pieces, from.Lookups
	for i, column := range columns {
		if c := &from.Columns[i]; c.IsRaw() {
			if v := from.rawCell(c, row); v.Kind != 0 {
				b.Add(column, v)
			}
		} else if n, present := c.number(row); present {
			b.addPacked(b.open(column), c.Kind, n, c.scale)
		}
	}
}

// ColumnsOf appends the numbers of another block's columns.
func (b *Builder) ColumnsOf(dst []int, from *Block) []int {
	for i := range from.Columns {
		dst = append(dst, b.Column(string(from.Columns[i].Name)))
	}
	return dst
}

func (b *Builder) addPacked(c *columnBuilder, kind datum.Kind, n int64, scale uint8) {
	if len(c.values) < b.rows {
		b.rawSize += c.putPacked(b.rows-1, kind, n, scale)
	} else if !c.addInPlace(kind, n, scale) {
		addNumber(b.total(c), kind, n, scale)
	}
}

func (b *Builder) addRaw(c *columnBuilder, v datum.Value) {
	if len(c.values) < b.rows {
		b.rawSize += c.putRaw(b.rows-1, v)
	} else {
		b.total(c).Merge(v)
	}
}

// total returns the one that stands for a column's last cell until its row ends.
func (b *Builder) total(c *columnBuilder) *datum.Total {
	if c.total.Kind == 0 {
		b.rawSize -= c.reopen()
		b.merging = append(b.merging, c)
	}
	return &c.total
}

// Flush ends the block, unless it is empty.
func (b *Builder) Flush() {
	if b.rows == 0 {
		return
	}
	b.endRow()
	var flags byte
	if b.over(2) || b.rows >= sectionRows {
		flags |= flagFull
	}
	if b.Lookups {
		flags |= flagLookups
	}
	out := &b.out
	out.header, out.arrays, out.raw = out.header[:0], out.arrays[:0], nil
	out.numbers(int64(flags), int64(b.rows), int64(len(b.fields)))
	for i := range b.fields {
		b.fields[i].finish(out)
	}
	b.sorted = slices.DeleteFunc(append(b.sorted[:0], b.columns...), func(c *columnBuilder) bool { return len(c.values) == 0 })
	slices.SortFunc(b.sorted, func(x, y *columnBuilder) int { return strings.Compare(x.name, y.name) })
	out.numbers(int64(len(b.sorted)))
	for _, c := range b.sorted {
		c.finish(out, b.rows)
	}
	var size [binary.MaxVarintLen64]byte
	encoded := Encoded{slices.Concat(binary.AppendUvarint(size[:0], uint64(len(out.header))), out.header, out.arrays), out.raw}
	if out.raw, b.rows, b.text, b.rawSize = nil, 0, 0, 0; b.err == nil {
		b.emit(encoded)
	}
}

// encoder gathers a block's parts. All that parsing needs is in the header, so that it touches little memory.
type encoder struct{ header, arrays, raw []byte }

func (e *encoder) numbers(numbers ...int64) {
	for _, n := range numbers {
		e.header = binary.AppendUvarint(e.header, uint64(n))
	}
}

// ints adds an array of numbers that are from low to high.
func (e *encoder) ints(values []int64, low, high int64) {
	width := widthOf(low, high)
	e.header, e.arrays = append(e.header, byte(width)), appendInts(e.arrays, values, width)
}
