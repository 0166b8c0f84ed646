package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"counterd/base/datum"
)

// Spill holds the runs of one batch on disk, so that the batch can be larger
// than memory. Nobody sees them until it is committed as [Batch.Spill].
//
// It is an external merge sort: each Add writes a sorted scratch file, and the
// commit merges the files.
type Spill struct {
	e     *Engine
	owner string

	mu sync.Mutex
	// tables are numbered by their place here. A spilled key has that number and
	// no family id, since a table may be truncated or replaced before the commit.
	tables []*spilledTable
	files  []string
}

type spilledTable struct {
	name string
	// prefixes are those of its runs.
	prefixes map[string]bool
}

// spillFanIn is how many files are merged at once, at about 100 KiB each.
const spillFanIn = 24

// NewSpill returns an empty spill for the tables of an owner. The caller must Discard it.
func (e *Engine) NewSpill(owner string) *Spill { return &Spill{e: e, owner: owner} }

// Add writes the cells of some runs to disk: all of them or, on an error, none.
// The runs must not overlap each other, but may overlap those of other calls.
// It may be called from several goroutines, but not during the commit.
func (s *Spill) Add(runs []Run) error {
	if err := s.e.enter(); err != nil {
		return err
	}
	defer s.e.users.Done()
	// A batch that began before the disk ran low may finish spilling.
	if s.e.health.freeDisk.Load() < s.e.opts.MinFreeDisk/2 {
		if err := s.e.Writable(); err != nil {
			return err
		}
	}
	files, err := s.write(runs)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, files...)
	return err
}

// Discard deletes the spill's files, and leaves it empty. It accepts nil.
func (s *Spill) Discard() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.e.removeScratch(s.files...)
	s.tables, s.files = nil, nil
}

// number returns the number of a run's table, and notes the run's prefix.
func (s *Spill) number(run Run) uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.tables, func(t *spilledTable) bool { return t.name == run.Table })
	if at < 0 {
		at, s.tables = len(s.tables), append(s.tables, &spilledTable{run.Table, map[string]bool{}})
	}
	s.tables[at].prefixes[run.Prefix] = true
	return uint32(at)
}

// write puts runs in sorted files: one, unless their prefixes hide their order.
func (s *Spill) write(runs []Run) (files []string, err error) {
	type numberedRun struct {
		Run
		number uint32
	}
	var sorted []numberedRun
	for _, run := range runs {
		t, err := s.e.Table(run.Table)
		if err == nil {
			_, err = t.runFamily(run.Family, s.owner)
		}
		if err != nil {
			return nil, err
		}
		sorted = append(sorted, numberedRun{run, s.number(run)})
	}
	slices.SortStableFunc(sorted, func(a, b numberedRun) int {
		return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.Prefix, b.Prefix))
	})
	w := s.e.newScratchWriter()
	var key, stored []byte
	for _, run := range sorted {
		table, family := Table{id: run.number}, Family{key: "\x00" + run.Family + "\x00"}
		run.Cells(func(row []byte, qualifier string, v datum.Value) {
			key, stored = appendCellKey(key[:0], &table, row, &family, qualifier), appendStored(stored[:0], v, 0)
			if bytes.Compare(key, w.lastKey) <= 0 && w.close() == nil {
				files, w = append(files, w.path), s.e.newScratchWriter()
			}
			w.add(key, stored)
		})
	}
	files = append(files, w.path)
	if err := w.close(); err != nil {
		s.e.removeScratch(files...)
		return nil, err
	}
	return files, nil
}

// compact merges files until there are few enough to open at once.
func (s *Spill) compact() error {
	defer s.e.startFileWriter()()
	for len(s.files) > spillFanIn {
		n := min(len(s.files)-spillFanIn+1, spillFanIn)
		w := s.e.newScratchWriter()
		err := s.e.mergeScratch(s.files[:n], func(key, stored []byte) error {
			w.add(key, stored)
			return w.err
		})
		if err := cmp.Or(err, w.close()); err != nil {
			s.e.removeScratch(w.path)
			return err
		}
		s.e.removeScratch(s.files[:n]...)
		s.files = append(s.files[n:], w.path)
	}
	return nil
}

// mergeScratch visits the cells of sorted files in order, and merges those that share a key.
func (e *Engine) mergeScratch(paths []string, visit func(key, stored []byte) error) (err error) {
	byKey := func(a, b *scratchReader) int { return bytes.Compare(a.key, b.key) }
	var heads []*scratchReader // in order of key
	for _, path := range paths {
		r := e.newScratchReader(path)
		defer func() { err = errors.Join(err, r.close()) }()
		if r.next() {
			heads = append(heads, r)
		}
	}
	slices.SortFunc(heads, byKey)
	advance := func() {
		r := heads[0]
		if heads = slices.Delete(heads, 0, 1); r.next() {
			at, _ := slices.BinarySearchFunc(heads, r, byKey)
			heads = slices.Insert(heads, at, r)
		}
	}
	var merger cellMerger
	var key []byte
	for len(heads) > 0 && err == nil {
		key, merger.stored = append(key[:0], heads[0].key...), append(merger.stored[:0], heads[0].value...)
		for advance(); len(heads) > 0 && bytes.Equal(heads[0].key, key); advance() {
			_ = merger.MergeNewer(heads[0].value) // it cannot fail
		}
		stored, _, _ := merger.Finish(false)
		err = visit(key, stored)
	}
	return err
}

// writeSpill writes the commit's spill and runs as sstables. The spill keeps
// the same cells, so that a commit that fails can be tried again.
func (c *commit) writeSpill(out *bulkFiles) error {
	defer c.e.startFileWriter()()
	s := c.Spill
	latest, err := s.write(c.Runs)
	if err != nil {
		return err
	}
	defer c.e.removeScratch(latest...)
	var t *Table
	var family *Family
	var key, stored, unescaped []byte
	err = c.e.mergeScratch(slices.Concat(s.files, latest), func(spilledKey, spilled []byte) (err error) {
		if table := s.tables[binary.BigEndian.Uint32(spilledKey)]; t == nil || t.Name != table.name {
			t, family = c.gates.table(table.name), nil
			var cuts []string
			for prefix := range table.prefixes {
				cuts = append(cuts, string(appendRowBound(nil, t.id, prefix)))
			}
			out.cutAt(cuts)
		}
		row, rest, _ := bytes.Cut(spilledKey[tableIDSize:], []byte{0})
		familyName, qualifier, _ := bytes.Cut(rest, []byte{0})
		if family == nil || family.Name != string(familyName) {
			if family, err = t.runFamily(string(familyName), c.Owner); err != nil {
				return err
			}
		}
		v, _ := decodeStored(spilled)
		key = append(append(append(appendTableID(key[:0], t.id), row...), family.key...), qualifier...)
		stored = appendStored(stored[:0], v, c.Time.Now)
		out.merge(key, stored)
		if t.Feed {
			c.addMerge(t.Name, unescapeRow(row, &unescaped), family.Name, string(qualifier), v)
		}
		return out.err
	})
	return cmp.Or(err, out.finish())
}
