package runs

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/block"
)

// Iterator is what a reader needs of [pebble.Iterator].
type Iterator interface {
	SeekGE(key []byte) bool
	SeekLT(key []byte) bool
	SeekPrefixGE(key []byte) bool
	Key() []byte
	ValueAndErr() ([]byte, error)
	Error() error
	Close() error
}

// Reader reads runs at one instant, and keeps its first error. What
// it gives points into Pebble's memory, and lasts until its next call.
type Reader struct {
	// Open returns an iterator over that instant.
	Open func() (Iterator, error)
	// Reserve, if set, is asked before a cursor takes more memory. Its error becomes the reader's.
	Reserve func(bytes int64) error

	// iterators has one each for the index, the raw parts and the other parts, which are in different files.
	iterators [3]Iterator
	key       []byte
	block     block.Block
	err       error
}

// Err returns the first error. A call that has met one has found nothing.
func (r *Reader) Err() error { return r.err }

// Close releases the reader's iterators.
func (r *Reader) Close() {
	for i, it := range r.iterators {
		if it != nil {
			_ = it.Close() // the same error as Err
			r.iterators[i] = nil
		}
	}
}

// seek moves an iterator to r.key, and returns the key and value that it finds.
func (r *Reader) seek(which int, move func(Iterator, []byte) bool) (key, value []byte) {
	if r.iterators[which] == nil && r.err == nil {
		if it, err := r.Open(); err != nil {
			r.err = err
		} else {
			r.iterators[which] = it
		}
	}
	if r.err != nil {
		return nil, nil
	}
	it := r.iterators[which]
	if !move(it, r.key) {
		r.err = it.Error()
		return nil, nil
	}
	if value, r.err = it.ValueAndErr(); r.err != nil {
		return nil, nil
	}
	return it.Key(), value
}

// List returns a table's runs, which last.
func (r *Reader) List(table uint32) List {
	r.key = appendListKey(r.key[:0], table)
	_, value := r.seek(0, Iterator.SeekPrefixGE)
	return decodeList(value)
}

func (r *Reader) seekEntry(run *Run, e *Entry, move func(Iterator, []byte) bool) bool {
	key, value := r.seek(0, move)
	found := bytes.HasPrefix(key, r.key[:indexPrefixSize])
	if found {
		e.decode(key[indexPrefixSize:], value)
		e.Written = cmp.Or(e.Written, run.Written)
	}
	return found
}

// Seek finds a run's first block that does not end before a row.
func (r *Reader) Seek(run *Run, row []byte, e *Entry) bool {
	// Beyond its bounds there may be many deleted keys to step over.
	if bytes.Compare(row, run.Last) > 0 {
		return false
	} else if bytes.Compare(row, run.First) < 0 {
		row = run.First
	}
	r.key = appendIndexKey(r.key[:0], run.Number, row)
	return r.seekEntry(run, e, Iterator.SeekGE)
}

// Next finds the block after that of e, which must still be valid.
func (r *Reader) Next(run *Run, e *Entry) bool {
	r.key = append(appendIndexKey(r.key[:0], run.Number, e.Last), 0)
	return bytes.Compare(e.Last, run.Last) < 0 && r.seekEntry(run, e, Iterator.SeekGE)
}

// before finds a run's last block that ends before a row.
func (r *Reader) before(run *Run, row []byte, e *Entry) bool {
	if r.key = appendIndexKey(r.key[:0], run.Number, row); bytes.Compare(row, run.Last) > 0 {
		r.key = append(appendIndexKey(r.key[:0], run.Number, run.Last), 0)
	}
	return bytes.Compare(row, run.First) > 0 && r.seekEntry(run, e, Iterator.SeekLT)
}

func (r *Reader) part(id uint64, part int) []byte {
	which := 2
	if r.key = appendBlockKey(r.key[:0], part, id); part == rawPart {
		which = 1
	}
	_, value := r.seek(which, Iterator.SeekPrefixGE)
	if value == nil && r.err == nil {
		r.err = fmt.Errorf("block %d is missing: %w", id, pebble.ErrCorruption)
	}
	return value
}

func (r *Reader) main(e *Entry) []byte {
	if e.id == 0 {
		return e.inline
	}
	return r.part(e.id, mainPart)
}

func (r *Reader) parse(b *block.Block, main []byte) bool {
	if r.err == nil {
		r.err = b.Parse(main)
	}
	return r.err == nil
}

// Load reads a block, but for its raw part.
func (r *Reader) Load(e *Entry, b *block.Block) bool { return r.parse(b, r.main(e)) }

// LoadSummary reads the block's totals by some fields at least, if it has those. See [block.Block.Summary].
func (r *Reader) LoadSummary(e *Entry, fields block.FieldSet, b *block.Block) bool {
	if fields == 1 && len(e.totals) > 0 {
		return r.parse(b, e.totals)
	}
	at := slices.IndexFunc(e.summaries[:], func(kept block.FieldSet) bool { return fields&^kept == 0 })
	return at >= 0 && r.parse(b, r.part(e.id, firstSummary+at))
}

// LoadRaw adds the raw part to a block that has just been loaded.
func (r *Reader) LoadRaw(e *Entry, b *block.Block) bool {
	if b.Raw == nil && e.RawBytes() > 0 {
		b.Raw = r.part(e.id, rawPart)
	}
	return r.err == nil
}

// EachBlock visits the blocks that may have rows from start up to end, in no order, while visit returns true. An empty end is open.
func (r *Reader) EachBlock(list List, start, end []byte, visit func(*block.Block) bool) {
	var e Entry
	var kept []byte
	for i := range list {
		for more := r.Seek(&list[i], start, &e); more && !beyond(e.First, end); more = r.Next(&list[i], &e) {
			if e.Keep(&kept); !r.Load(&e, &r.block) || !r.LoadRaw(&e, &r.block) || !visit(&r.block) {
				return
			}
		}
	}
}

// beyond reports whether a row is at or after the end of a range, where empty is open.
func beyond(row, end []byte) bool { return len(end) > 0 && bytes.Compare(row, end) >= 0 }
