package runs

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/block"
)

// Writer adds changes of runs to a Pebble batch, and keeps its first error.
type Writer struct {
	s     *Store
	batch *pebble.Batch
	// written counts the bytes of new blocks, and dead those of deleted ones.
	written int
	dead    deadBlocks
	merging bool

	block      block.Block
	key, value []byte
	err        error
}

// Writer returns one for a batch.
func (s *Store) Writer(batch *pebble.Batch) *Writer { return &Writer{s: s, batch: batch} }

// maxInline is the size up to which a block is stored in its entry.
const maxInline = 1 << 10

// Append adds a block after the others of a run, which gets a number if it has none.
func (w *Writer) Append(run *Run, encoded block.Encoded, written int64) error {
	before := *run
	if w.put(run, encoded, written) == nil && before.Rows > 0 && (w.block.Compare(0, 0, before.Last) <= 0 || run.Fields != before.Fields) {
		w.err = errors.New("a block does not follow on from the last of its run")
	}
	return w.err
}

func (w *Writer) put(run *Run, encoded block.Encoded, written int64) error {
	b := &w.block
	if w.err = cmp.Or(w.err, b.Parse(encoded.Main)); w.err != nil {
		return w.err
	}
	e := Entry{First: b.AppendRow(nil, 0), Last: b.AppendRow(nil, b.Rows-1), Rows: b.Rows, Written: written,
		arrays: len(b.Fields) + len(b.Columns), full: b.Full}
	stored := [parts][]byte{encoded.Main, encoded.Raw}
	if encoded.Size() <= maxInline && len(encoded.Raw) == 0 {
		e.inline = encoded.Main
	} else {
		e.id = w.s.numbers.Add(1)
		w.describe(&e, &stored)
	}
	for part, data := range stored {
		if e.sizes[part] = len(data); e.id != 0 && len(data) > 0 {
			w.key = appendBlockKey(w.key[:0], part, e.id)
			_ = w.batch.Set(w.key, data, nil) // a write to a batch without an index cannot fail
		}
	}
	run.Fields, w.written = len(b.Fields), w.written+encoded.Size()
	w.link(run, &e)
	return nil
}

// describe adds what spares readers the loading of the block that has just been parsed.
func (w *Writer) describe(e *Entry, stored *[parts][]byte) {
	b := &w.block
	first, fewest, leading := b.WorthSummaries()
	e.totals = b.Summary(first)
	for i, kept := range [...]block.FieldSet{fewest, leading} {
		if len(stored[rawPart]) > 0 {
			break // a query would have to load one to find that it lacks a column
		} else if stored[firstSummary+i] = b.Summary(kept); stored[firstSummary+i] != nil {
			e.summaries[i] = kept
		}
	}
	if b.Lookups {
		filter := filterPolicy.NewWriter(pebble.TableFilter)
		for row := range b.Rows {
			w.key = b.AppendRow(w.key[:0], row)
			filter.AddKey(w.key)
		}
		e.filter = filter.Finish(nil)
	}
}

// link puts a block in a run's index.
func (w *Writer) link(run *Run, e *Entry) {
	if run.Number == 0 {
		run.Number = w.s.numbers.Add(1)
	}
	if run.Last == nil || bytes.Compare(e.First, run.First) < 0 {
		run.First = bytes.Clone(e.First)
	}
	if run.Last == nil || bytes.Compare(e.Last, run.Last) > 0 {
		run.Last = append([]byte{}, e.Last...)
	}
	run.Version, run.Rows, run.Bytes = w.s.versions.Add(1), run.Rows+int64(e.Rows), run.Bytes+e.bytes()
	w.key, w.value = appendIndexKey(w.key[:0], run.Number, e.Last), e.encode(w.value[:0])
	_ = w.batch.Set(w.key, w.value, nil)
}

func (w *Writer) unlink(run *Run, e *Entry) {
	run.Version, run.Rows, run.Bytes = w.s.versions.Add(1), run.Rows-int64(e.Rows), run.Bytes-e.bytes()
	w.key = appendIndexKey(w.key[:0], run.Number, e.Last)
	_ = w.batch.Delete(w.key, nil)
}

func (w *Writer) remove(run *Run, e *Entry) {
	w.unlink(run, e)
	for part, size := range e.sizes {
		if e.id != 0 && size > 0 {
			w.key = appendBlockKey(w.key[:0], part, e.id)
			_ = w.batch.DeleteSized(w.key, uint32(size), nil)
			w.dead.add(deadBlocks{int64(size), e.id, e.id})
		}
	}
}

// builder returns one whose blocks go into a run, and have the time that written has then.
func (w *Writer) builder(run *Run, written *int64) *block.Builder {
	return block.NewBuilder(func(encoded block.Encoded) { _ = w.put(run, encoded, *written) }) // w keeps the error
}

// rewrite stores again some rows of a head's block, which has been removed.
func (w *Writer) rewrite(h *head, keep func(row int) bool) {
	out := w.builder(h.run, &h.entry.Written)
	columns := out.ColumnsOf(nil, &h.block)
	for row := range h.block.Rows {
		if keep(row) {
			out.Copy(&h.block, row, columns)
		}
	}
	w.err = cmp.Or(out.Close(), w.err)
}

// Range is the rows from Start up to End. An empty End is open.
type Range struct{ Start, End []byte }

// Delete removes the rows in some ranges, and returns the runs that this changes.
func (w *Writer) Delete(r *Reader, list List, ranges []Range) (changed List, err error) {
	ranges = disjoint(ranges)
	// within returns the range that a row is in, or nil.
	within := func(row []byte) *Range {
		at, found := slices.BinarySearchFunc(ranges, row, func(r Range, row []byte) int { return bytes.Compare(r.Start, row) })
		if !found {
			at--
		}
		if at < 0 || beyond(row, ranges[at].End) {
			return nil
		}
		return &ranges[at]
	}
	for _, run := range list {
		h := head{r: r, run: &run}
		var done, key []byte // done is the last row of the last block that was dealt with
		for _, span := range ranges {
			for h.seek(span.Start); h.on && !beyond(h.key, span.End); h.nextBlock() {
				if done != nil && bytes.Compare(h.entry.Last, done) <= 0 {
					continue
				}
				done = append([]byte{}, h.entry.Last...)
				w.remove(&run, &h.entry)
				if first := within(h.entry.First); (first == nil || first != within(done)) && h.load() {
					w.rewrite(&h, func(row int) bool {
						key = h.block.AppendRow(key[:0], row)
						return within(key) == nil
					})
				}
			}
		}
		if done != nil {
			changed = append(changed, run)
		}
	}
	return changed, cmp.Or(r.err, w.err)
}

// disjoint returns the same rows as ranges that are in order and apart.
func disjoint(ranges []Range) (apart []Range) {
	slices.SortFunc(ranges, func(a, b Range) int { return bytes.Compare(a.Start, b.Start) })
	for _, r := range ranges {
		switch last := len(apart) - 1; {
		case beyond(r.Start, r.End):
		case last < 0 || beyond(r.Start, apart[last].End):
			apart = append(apart, r)
		case len(r.End) == 0 || beyond(r.End, apart[last].End):
			apart[last].End = r.End
		}
	}
	return apart
}
