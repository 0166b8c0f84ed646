package engine

import (
	"encoding/binary"
	"slices"

	"counterd/base/block"
	"counterd/base/datum"
	"counterd/base/sized"
	"counterd/engine/scratch"

	"github.com/klauspost/compress/s2"
)

// ChangeKind says what a [Change] did. The numbers are part of the stored format.
type ChangeKind uint8

const (
	ChangeIncrement    ChangeKind = iota + 1 // Value is the counter afterwards
	ChangePut                                // Value is the cell
	ChangeDeleteCell                         //
	ChangeDeleteFamily                       // of one row
	ChangeDeleteRow                          //
	ChangeDeleteRange                        // the rows from Row up to End; empty bounds are open
	ChangeExpire                             // of one cell
	ChangeMerge                              // Value was merged into the cell; a unique's has no data
	ChangeTruncate                           // the table is empty
	ChangeDrop                               // the table is gone
	ChangeReplace                            // any row may have changed
	ChangeAlter                              // families or the feed switch changed, and so may any row have
)

var changeOfOp = [...]ChangeKind{
	OpAdd: ChangeIncrement, OpPut: ChangePut, OpDeleteCell: ChangeDeleteCell, OpDeleteFamily: ChangeDeleteFamily,
	OpDeleteRow: ChangeDeleteRow, OpDeleteRange: ChangeDeleteRange, opExpire: ChangeExpire,
}

// Change is one entry of the change feed.
type Change struct {
	// Seq numbers the changes in commit order, from 1, without gaps.
	Seq uint64
	// Time is the commit's, in Unix milliseconds.
	Time  int64
	Kind  ChangeKind
	Table string

	Row, Family, Qualifier, End []byte
	Value                       datum.Value
	// Delta is what an increment added.
	Delta int64
	// Written is the cell's timestamp, which a put may have chosen.
	Written int64
}

// OnTable reports whether the change is to the table as a whole.
func (c *Change) OnTable() bool { return c.Kind >= ChangeTruncate }

// changeList gathers a commit's changes into chunks, each of one table:
//
//	count (uvarint) | time (uvarint) | table (sized) | S2-compressed changes
//
// where a change is
//
//	kind (1) | value kind (1) | row, family, qualifier or end, data (each sized) | delta (varint)
//
// and a put's delta is its timestamp less the commit's time.
type changeList struct {
	time int64
	// spilled, if set, holds the chunks that come before those in memory.
	spilled *scratch.File
	chunks  [][]byte
	size    int // of chunks

	table   string
	count   uint64
	pending []byte
	packed  []byte
}

const chunkSize = 64 << 10

func addChange[T string | []byte](l *changeList, kind ChangeKind, table string, row T, family string, qualifier T, v datum.Value, delta int64) {
	if table != l.table || len(l.pending) >= chunkSize {
		l.seal()
		l.table = table
	}
	buf := sized.Append(append(l.pending, byte(kind), byte(v.Kind)), row)
	buf = sized.Append(sized.Append(sized.Append(buf, family), qualifier), v.Data)
	l.pending = binary.AppendVarint(buf, delta)
	l.count++
}

func (l *changeList) addOp(op *Op, counter int64) {
	var value datum.Value
	var digits [binary.MaxVarintLen64]byte
	qualifier, delta := op.Qualifier, int64(0)
	switch op.Kind {
	case OpAdd:
		value, delta = datum.Value{Kind: datum.KindInt, Data: binary.AppendVarint(digits[:0], counter)}, op.Delta
	case OpPut:
		if value = op.Value; op.Time != nil {
			delta = *op.Time - l.time
		}
	case OpDeleteRange:
		qualifier = op.End
	}
	addChange(l, changeOfOp[op.Kind], op.Table, op.Row, op.Family, qualifier, value, delta)
}

// feedSpillSize is how much of the feed a commit's runs keep in memory.
const feedSpillSize = 512 << 10

// addMerges adds the cells of a block. A commit's runs may have more than fit in memory.
func (l *changeList) addMerges(e *Engine, t *Table, b *block.Block) (err error) {
	b.EachCell(func(row, column []byte, v datum.Value) {
		if v.Kind == datum.KindUnique {
			v.Data = nil
		}
		addChange(l, ChangeMerge, t.Name, row, t.Families[0].Name, column, v, 0)
		if l.size > feedSpillSize {
			if l.spilled == nil {
				l.spilled = e.scratch.CreateEssential()
			}
			for _, chunk := range l.chunks {
				err = l.spilled.Add(nil, chunk)
			}
			l.chunks, l.size = nil, 0
		}
	})
	return err
}

func (l *changeList) addTableChange(kind ChangeKind, table string, hasFeed bool) {
	if hasFeed {
		addChange(l, kind, table, "", "", "", datum.Value{}, 0)
	}
}

func (l *changeList) seal() {
	if l.count == 0 {
		return
	}
	header := sized.Append(binary.AppendUvarint(binary.AppendUvarint(nil, l.count), uint64(l.time)), l.table)
	l.packed = s2.Encode(l.packed[:cap(l.packed)], l.pending)
	l.chunks, l.size = append(l.chunks, append(header, l.packed...)), l.size+len(l.packed)
	if l.count, l.pending = 0, l.pending[:0]; cap(l.pending) > 4*chunkSize {
		l.pending, l.packed = nil, nil // they held a large value
	}
}

func chunkCount(encoded []byte) uint64 {
	count, _ := binary.Uvarint(encoded)
	return count
}

// walkChunk visits the changes numbered above after, in a chunk whose last is
// numbered last, and returns the number of the last one that it has passed.
func walkChunk(encoded []byte, last, after uint64, tables []string, buffer *[]byte, visit func(*Change) bool) (uint64, error) {
	count, size := binary.Uvarint(encoded)
	written, more := binary.Uvarint(encoded[size:])
	table, packed := sized.Cut(encoded[size+more:])
	c := Change{Seq: last - count, Time: int64(written), Table: string(table)}
	if len(tables) > 0 && !slices.Contains(tables, c.Table) {
		return last, nil
	}
	rest, err := s2.Decode((*buffer)[:cap(*buffer)], packed)
	if err != nil {
		return after, corruptError(err)
	}
	*buffer = rest
	for len(rest) > 0 {
		c.Seq++
		c.Kind, c.Value.Kind, c.End, c.Written = ChangeKind(rest[0]), datum.Kind(rest[1]), nil, c.Time
		c.Row, rest = sized.Cut(rest[2:])
		c.Family, rest = sized.Cut(rest)
		c.Qualifier, rest = sized.Cut(rest)
		c.Value.Data, rest = sized.Cut(rest)
		c.Delta, size = binary.Varint(rest)
		rest = rest[size:]
		switch c.Kind {
		case ChangeDeleteRange:
			c.End, c.Qualifier = c.Qualifier, nil
		case ChangePut:
			c.Written, c.Delta = c.Time+c.Delta, 0
		}
		if c.Seq > after && !visit(&c) {
			return c.Seq - 1, nil
		}
	}
	return last, nil
}
