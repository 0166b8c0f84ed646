// Package runs keeps tables of column blocks in Pebble.
//
// A table is a short list of runs, and a run is blocks in order of row. A cell's
// value is what all the runs hold for it, merged, so a commit only adds a run and reads
// nothing. Merges keep the list short. Each step of one is a single write that
// changes no cell, so it needs no fsync and a snapshot never sees it half done.
//
//	blocksID (4) | part (1) | block (8)  →  the block's main part, its raw part or a summary
//	indexID (4) | run (8) | last row    →  an [Entry]
//	listsID (4) | table id (4)          →  a [List]
//
// A run that no list names is garbage, unless the process that wrote it is still to commit it.
package runs

import (
	"bytes"
	"encoding/binary"
	"slices"

	"counterd/base/block"
	"counterd/base/sized"
)

// The table ids that this package's keys start with.
const (
	blocksID = 6
	indexID  = 7
	listsID  = 8
)

// The parts that a block may have. Each kind lies together, so reading one loads none of the others.
const (
	mainPart = iota
	rawPart
	firstSummary
	parts = firstSummary + 2
)

func appendBlockKey(dst []byte, part int, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint32(dst, blocksID), byte(part)), id)
}

const indexPrefixSize = 12

func appendIndexKey(dst []byte, run uint64, row []byte) []byte {
	return append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, indexID), run), row...)
}

func appendListKey(dst []byte, table uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, listsID), table)
}

// Run describes blocks that do not overlap. One without rows does not exist.
type Run struct {
	// Version is another whenever it has changed.
	Number, Version uint64
	Rows, Bytes     int64
	// Fields is how many pieces each row has.
	Fields int
	// Written stands for that of the blocks that have none, since they were staged before their commit had a time.
	Written int64
	// No row is before First or after Last.
	First, Last []byte
}

// loosenBounds cuts them short, since every commit stores the whole list.
func (r *Run) loosenBounds() {
	const longest = 128
	r.First = r.First[:min(len(r.First), longest)]
	for at := longest - 1; at < len(r.Last)-1; at++ {
		if r.Last[at] < 0xff {
			r.Last = append(r.Last[:at:at], r.Last[at]+1)
		}
	}
}

// List is a table's runs, largest first.
type List []Run

func (l List) encode(dst []byte) []byte {
	for _, r := range l {
		dst = appendNumbers(dst, r.Number, r.Version, uint64(r.Rows), uint64(r.Bytes), uint64(r.Fields), uint64(r.Written))
		dst = sized.Append(sized.Append(dst, r.First), r.Last)
	}
	return dst
}

func decodeList(encoded []byte) (l List) {
	for d := decoder(bytes.Clone(encoded)); len(d) > 0; {
		l = append(l, Run{d.number(), d.number(), int64(d.number()), int64(d.number()), int(d.number()), int64(d.number()), d.sized(), d.sized()})
	}
	return l
}

func (l List) find(number uint64) int {
	return slices.IndexFunc(l, func(r Run) bool { return r.Number == number })
}

// with returns the list in which some runs are added, replaced or, if they have no rows, removed.
func (l List) with(changed List) List {
	l = slices.DeleteFunc(slices.Clone(l), func(r Run) bool { return changed.find(r.Number) >= 0 })
	l = slices.DeleteFunc(append(l, changed...), func(r Run) bool { return r.Rows == 0 })
	for i := range l {
		l[i].loosenBounds()
	}
	slices.SortStableFunc(l, func(a, b Run) int { return int(min(max(b.Bytes-a.Bytes, -1), 1)) })
	return l
}

func (l List) bytes() (sum int64) {
	for _, r := range l {
		sum += r.Bytes
	}
	return sum
}

// Entry is what the index says of a block.
type Entry struct {
	First, Last []byte
	Rows        int
	// Written is a time, in Unix milliseconds, that no write to its cells is after.
	Written int64

	full bool
	// arrays counts its fields and columns.
	arrays int
	sizes  [parts]int
	// totals, if not empty, is its summary by the first field. summaries has the fields of the others, or zeros.
	totals    []byte
	summaries [parts - firstSummary]block.FieldSet
	// id is the block's, or zero if it is small enough to be inline.
	id     uint64
	inline []byte
	// filter, if not empty, is a Bloom filter of its rows.
	filter []byte
	// stored is the index's value, which the slices but for Last point into.
	stored []byte
}

func (e *Entry) encode(dst []byte) []byte {
	var full uint64
	if e.full {
		full = 1
	}
	dst = appendNumbers(dst, uint64(e.Rows), uint64(e.arrays), uint64(e.Written), full, e.id, uint64(e.summaries[0]), uint64(e.summaries[1]))
	for _, size := range e.sizes {
		dst = appendNumbers(dst, uint64(size))
	}
	return sized.Append(sized.Append(sized.Append(sized.Append(dst, e.First), e.totals), e.inline), e.filter)
}

func (e *Entry) decode(last, stored []byte) {
	d := decoder(stored)
	e.Rows, e.arrays, e.Written, e.full, e.id = int(d.number()), int(d.number()), int64(d.number()), d.number() != 0, d.number()
	e.summaries[0], e.summaries[1] = block.FieldSet(d.number()), block.FieldSet(d.number())
	for part := range e.sizes {
		e.sizes[part] = int(d.number())
	}
	e.First, e.totals, e.inline, e.filter, e.Last, e.stored = d.sized(), d.sized(), d.sized(), d.sized(), last, stored
}

// RawBytes returns the size of the block's raw part.
func (e *Entry) RawBytes() int { return e.sizes[rawPart] }

// Memory returns about what reading the block takes: as it is stored, in a copy, and parsed into cells.
func (e *Entry) Memory() int64 {
	return 5*e.bytes()/2 + int64(3*(len(e.First)+len(e.Last))+320*e.arrays)
}

func (e *Entry) bytes() int64 { return int64(e.sizes[mainPart] + e.sizes[rawPart]) }

// Keep copies the entry's bytes to a buffer, so that it outlasts the reader's next call.
func (e *Entry) Keep(buffer *[]byte) {
	*buffer = append(append((*buffer)[:0], e.Last...), e.stored...)
	written := e.Written
	e.decode((*buffer)[:len(e.Last)], (*buffer)[len(e.Last):])
	e.Written = written
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// decoder reads bytes that Pebble's checksums have verified.
type decoder []byte

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(*d)
	*d = (*d)[size:]
	return n
}

func (d *decoder) sized() (field []byte) {
	field, *d = sized.Cut(*d)
	return field
}
