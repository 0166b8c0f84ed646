package runs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Store knows the present runs of all tables. Many goroutines may use it, but a table's
// merges and deletes must not overlap each other, or the dropping of that table.
type Store struct {
	db *pebble.DB
	// stepSize is about how many bytes are written at once.
	stepSize int
	// numbers is the last one given to a run or a block, and versions to a change of a run.
	numbers, versions atomic.Uint64
	cache             cache
	// batches keep their buffers, which Pebble would grow afresh by doubling.
	batches sync.Pool

	// mu is held from reading a list until Pebble has the changed one.
	mu      sync.Mutex
	tables  map[uint32]*table
	garbage List
	// merged are the blocks that merges have replaced, and deleted those whose rows are gone.
	merged, deleted deadBlocks
	// added is when a commit last added a run.
	added time.Time
}

type table struct {
	list List
	schedule
}

// Open reads the lists of a store. Its merges write about stepSize bytes at a time, and its cache holds twice that.
func Open(db *pebble.DB, stepSize int) (*Store, error) {
	s := &Store{db: db, stepSize: stepSize, cache: cache{capacity: 2 * int64(stepSize)}, tables: map[uint32]*table{}}
	// Any error must end this: a list that was missed would make its runs garbage.
	within := func(start, end []byte, read func(*pebble.Iterator)) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
		if err != nil {
			return err
		}
		read(it)
		return it.Close()
	}
	listed := map[uint64]bool{}
	return s, errors.Join(
		within(appendListKey(nil, 0), appendListKey(nil, 1<<32-1), func(it *pebble.Iterator) {
			for it.First(); it.Valid(); it.Next() {
				t := &table{list: decodeList(it.Value())}
				for _, run := range t.list {
					listed[run.Number] = true
					s.versions.Store(max(s.versions.Load(), run.Version))
					t.rewritten = max(t.rewritten, run.Bytes) // until a merge shows otherwise, all of it may be in use
				}
				s.tables[binary.BigEndian.Uint32(it.Key()[4:])] = t
			}
		}),
		within(appendBlockKey(nil, mainPart, 0), appendBlockKey(nil, mainPart+1, 0), func(it *pebble.Iterator) {
			if it.Last() {
				s.numbers.Store(binary.BigEndian.Uint64(it.Key()[5:]))
			}
		}),
		within(appendIndexKey(nil, 0, nil), appendListKey(nil, 0), func(it *pebble.Iterator) {
			for more := it.First(); more; {
				number := binary.BigEndian.Uint64(it.Key()[4:])
				if s.numbers.Store(max(s.numbers.Load(), number)); !listed[number] {
					s.garbage = append(s.garbage, Run{Number: number})
				}
				more = it.SeekGE(appendIndexKey(nil, number+1, nil))
			}
		}),
	)
}

// Reader returns one of the store as it is at its first read.
func (s *Store) Reader() *Reader {
	r := new(Reader)
	r.Open = func() (Iterator, error) {
		if first, ok := r.iterators[0].(*pebble.Iterator); ok {
			return first.Clone(pebble.CloneOptions{})
		}
		return s.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	}
	return r
}

// List returns a table's runs as they are now.
func (s *Store) List(id uint32) List {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[id]; t != nil {
		return t.list
	}
	return nil
}

// Edit is what one write changes of a table's runs.
type Edit struct {
	Table uint32
	// Changed are runs of the table as they now are, and Added are new to it.
	Changed, Added List
	// Drop makes all its runs garbage.
	Drop bool
}

// Apply adds the edited lists to the writer's batch, and then has apply hand that to Pebble.
func (w *Writer) Apply(edits []Edit, apply func() error) error {
	if len(edits) == 0 {
		return apply()
	}
	s, lists := w.s, make([]List, len(edits))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, edit := range edits {
		if t := s.tables[edit.Table]; t != nil && !edit.Drop {
			lists[i] = t.list
		}
		lists[i] = lists[i].with(append(edit.Changed, edit.Added...))
		for _, run := range lists[i] {
			if run.Fields != lists[i][0].Fields {
				return fmt.Errorf("rows of %d and of %d fields cannot share a table", run.Fields, lists[i][0].Fields)
			}
		}
		if w.key = appendListKey(w.key[:0], edit.Table); len(lists[i]) == 0 {
			_ = w.batch.Delete(w.key, nil)
		} else {
			w.value = lists[i].encode(w.value[:0])
			_ = w.batch.Set(w.key, w.value, nil)
		}
	}
	if err := apply(); err != nil {
		return err
	}
	now, added := time.Now(), int64(0)
	for _, edit := range edits {
		added += edit.Added.bytes()
	}
	for i, edit := range edits {
		t := s.tables[edit.Table]
		if t == nil {
			t = &table{schedule: schedule{merged: now}}
			s.tables[edit.Table] = t
		}
		if edit.Drop {
			s.garbage = append(s.garbage, t.list...)
		}
		if len(edit.Added) > 0 {
			if s.added = now; added > 2*smallRun {
				t.backlog = now
			}
		}
		if t.list = lists[i]; len(t.list) == 0 {
			delete(s.tables, edit.Table)
		}
	}
	s.noteDead(w)
	return nil
}

// write applies a batch that changes no cell.
func (s *Store) write(fill func(*Writer) ([]Edit, error)) error {
	batch, _ := s.batches.Get().(*pebble.Batch)
	if batch == nil {
		batch = s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * s.stepSize))
	}
	defer s.batches.Put(batch)
	defer batch.Reset()
	w := s.Writer(batch)
	edits, err := fill(w)
	if err == nil {
		err = w.Apply(edits, func() error { return s.db.Apply(batch, pebble.NoSync) })
	}
	if err == nil && len(edits) == 0 {
		s.mu.Lock()
		s.noteDead(w)
		s.mu.Unlock()
	}
	return err
}
