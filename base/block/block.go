// Package block stores sorted rows by column.
//
// A row is cut into fields, each with a dictionary and a code for every row. Its
// cells are in named columns: packed numbers where they fit, and otherwise raw
// values. A [Builder] writes blocks, a [Block] reads one in place, and a [Grouper]
// adds up its rows. docs/format.md has the bytes.
package block

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sort"

	"counterd/base/datum"
	"counterd/base/decimal"
)

// MaxRows is the most rows in a block.
const MaxRows = 4096

// Encoded is a block as it is stored. Raw is apart, since it may be large and few readers need it.
type Encoded struct{ Main, Raw []byte }

// Size returns the bytes of both parts.
func (e Encoded) Size() int { return len(e.Main) + len(e.Raw) }

// The flags of a block.
const (
	flagFull = 1 << iota
	flagLookups
)

// Block is a parsed block, which points into the encoded one.
type Block struct {
	Rows int
	// Full is set if it is large enough to stay as it is. Lookups is as in its [Builder].
	Full, Lookups bool
	Fields        []Field
	// Columns are in order of name.
	Columns []Column
	// Raw must be set before a raw column is read.
	Raw []byte
}

// Field is one piece of every row.
type Field struct {
	// Entries is the size of its dictionary.
	Entries int
	ends    ints
	text    []byte
	// codes has none for one entry, and none if each row has its own.
	codes ints
}

// Column is the cells of one name.
type Column struct {
	Name []byte
	// Kind is zero for a raw column, whose cells each have their own.
	Kind  datum.Kind
	scale uint8
	base  int64
	// values are numbers less base, or where each raw cell ends. The first starts at base.
	values   ints
	presence byte
	bitmap   []byte
}

// How a packed column says which rows have a cell. The others hold zero.
const (
	allRows = iota
	nonzeroRows
	bitmapRows
	presenceMask = 3
	// summable is set beside those if any of the values can be added up in an int64.
	summable = 4
)

var errDamaged = errors.New("a block is damaged")

// parser takes numbers from a block's header, and arrays from what follows
// it. It keeps going after an error, on zeros.
type parser struct {
	header, rest []byte
	failed       bool
}

func (p *parser) bytes(n int) []byte {
	if n > len(p.rest) {
		p.failed = true
		return nil
	}
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *parser) number(most uint64) int {
	n, size := binary.Uvarint(p.header)
	if size <= 0 || n > most {
		p.failed = true
		return 0
	}
	p.header = p.header[size:]
	return int(n)
}

func (p *parser) sized() []byte { return p.bytes(p.number(uint64(len(p.rest)))) }

func (p *parser) name() (name []byte) {
	size := p.number(uint64(max(len(p.header), 1) - 1))
	name, p.header = p.header[:min(size, len(p.header))], p.header[min(size, len(p.header)):]
	return name
}

func (p *parser) ints(count int) ints {
	width := p.number(8)
	return ints{width, p.bytes(width * count)}
}

// Parse makes b the block of [Encoded.Main]. It checks the sizes of the parts, and trusts what they hold.
func (b *Block) Parse(main []byte) error {
	p := parser{header: main}
	header := p.name()
	p.header, p.rest = header, p.header
	flags := p.number(flagFull | flagLookups)
	b.Full, b.Lookups, b.Raw = flags&flagFull != 0, flags&flagLookups != 0, nil
	b.Rows, b.Fields, b.Columns = p.number(MaxRows), b.Fields[:0], b.Columns[:0]
	for n := p.number(uint64(len(main))); n > 0 && !p.failed; n-- {
		entries := p.number(MaxRows)
		b.Fields = append(b.Fields, Field{entries, p.ints(entries), p.sized(), p.ints(b.Rows)})
	}
	for n := p.number(uint64(len(main))); n > 0 && !p.failed; n-- {
		c := Column{Name: p.name(), Kind: datum.Kind(p.number(uint64(datum.KindMax))), scale: uint8(p.number(decimal.Places)),
			presence: byte(p.number(summable | presenceMask)), base: int64(p.number(1<<63 - 1)), values: p.ints(b.Rows)}
		if c.presence&presenceMask == bitmapRows {
			c.bitmap = p.bytes((b.Rows + 7) / 8)
		}
		b.Columns = append(b.Columns, c)
	}
	if p.failed || len(p.header)+len(p.rest) > 0 || b.Rows == 0 || len(b.Fields) == 0 {
		return errDamaged
	}
	return nil
}

// Code returns a row's place in the dictionary.
func (f *Field) Code(row int) int {
	switch {
	case f.codes.width == 1:
		return int(f.codes.data[row])
	case f.codes.width == 2:
		return int(cast[uint16](f.codes.data)[row])
	case f.Entries == 1:
		return 0
	}
	return row
}

// Entry returns the piece that has a code.
func (f *Field) Entry(code int) []byte {
	from, to := f.ends.span(code)
	return f.text[from:to]
}

// Piece returns a row's piece.
func (f *Field) Piece(row int) []byte { return f.Entry(f.Code(row)) }

// AppendRow appends a row's key.
func (b *Block) AppendRow(dst []byte, row int) []byte {
	for i := range b.Fields {
		dst = append(dst, b.Fields[i].Piece(row)...)
	}
	return dst
}

// Compare orders a key beside the one that a row has from a field on.
func (b *Block) Compare(row, field int, key []byte) int {
	for i := field; i < len(b.Fields); i++ {
		piece := b.Fields[i].Piece(row)
		if order := bytes.Compare(piece, key[:min(len(piece), len(key))]); order != 0 {
			return order
		}
		key = key[len(piece):]
	}
	return -min(len(key), 1)
}

// Search returns the first of some rows that is not before key, comparing from a field on.
func (b *Block) Search(from, to, field int, key []byte) int {
	return from + sort.Search(to-from, func(i int) bool { return b.Compare(from+i, field, key) >= 0 })
}

// SearchNear is [Block.Search] for a key that is likely near a row. It reads less of the block.
func (b *Block) SearchNear(from, to, field int, key []byte, near int) int {
	for step := 8; from <= near && near < to; step *= 2 {
		if b.Compare(near, field, key) < 0 {
			from, near = near+1, near+step
		} else {
			to, near = near, near-step
		}
	}
	return b.Search(from, to, field, key)
}

// SectionEnd returns the end of the rows that share a row's first field.
func (b *Block) SectionEnd(row int) int {
	first := &b.Fields[0]
	switch first.Entries {
	case 1:
		return b.Rows
	case b.Rows:
		return row + 1
	}
	code := first.Code(row)
	return row + sort.Search(b.Rows-row, func(i int) bool { return first.Code(row+i) > code })
}

// Column returns the column with a name, or nil.
func (b *Block) Column(name string) *Column {
	at := sort.Search(len(b.Columns), func(i int) bool { return string(b.Columns[i].Name) >= name })
	if at == len(b.Columns) || string(b.Columns[at].Name) != name {
		return nil
	}
	return &b.Columns[at]
}

// IsRaw reports whether reading the column needs [Block.Raw].
func (c *Column) IsRaw() bool { return c.Kind == 0 }

// number reads a packed cell.
func (c *Column) number(row int) (n int64, present bool) {
	n = c.values.at(row)
	switch c.presence & presenceMask {
	case nonzeroRows:
		return n, n != 0
	case bitmapRows:
		return n, c.bitmap[row/8]>>(row%8)&1 != 0
	}
	return c.base + n, true
}

func (b *Block) rawCell(c *Column, row int) datum.Value {
	from, to := c.values.span(row)
	return rawValue(b.Raw[c.base+from : c.base+to])
}

func rawValue(cell []byte) datum.Value {
	if len(cell) == 0 {
		return datum.Value{}
	}
	return datum.Value{Kind: datum.Kind(cell[0]), Data: cell[1:]}
}

func appendNumber(dst []byte, kind datum.Kind, n int64, scale uint8) []byte {
	if kind == datum.KindInt {
		return binary.AppendVarint(dst, n)
	}
	return decimal.FromScaled(n, scale).Encode(dst)
}

func addNumber(total *datum.Total, kind datum.Kind, n int64, scale uint8) {
	if kind == datum.KindInt {
		total.AddInt(n)
	} else {
		total.AddNumber(kind, decimal.FromScaled(n, scale))
	}
}

// Value returns a cell, which has no kind if the row lacks it. Its data may be in scratch.
func (b *Block) Value(c *Column, row int, scratch *[]byte) datum.Value {
	if c.IsRaw() {
		return b.rawCell(c, row)
	}
	n, present := c.number(row)
	if !present {
		return datum.Value{}
	}
	*scratch = appendNumber((*scratch)[:0], c.Kind, n, c.scale)
	return datum.Value{Kind: c.Kind, Data: *scratch}
}

// Fold merges a cell into a total, if the row has it.
func (b *Block) Fold(c *Column, row int, total *datum.Total) {
	if c.IsRaw() {
		if v := b.rawCell(c, row); v.Kind != 0 {
			total.Merge(v)
		}
	} else if n, present := c.number(row); present {
		addNumber(total, c.Kind, n, c.scale)
	}
}

// EachCell visits the cells in order of row and column. Its arguments are valid during the visit.
func (b *Block) EachCell(visit func(row, column []byte, v datum.Value)) {
	var key, scratch []byte
	for row := range b.Rows {
		key = b.AppendRow(key[:0], row)
		for i := range b.Columns {
			if v := b.Value(&b.Columns[i], row, &scratch); v.Kind != 0 {
				visit(key, b.Columns[i].Name, v)
			}
		}
	}
}
