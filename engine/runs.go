package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"counterd/base/cores"
	"counterd/base/datum"
	"counterd/base/fault"
)

// bulkCells is the size from which runs go straight into sorted files, and not
// first through the log.
const bulkCells = 16 << 10

// applyWithRuns hands Pebble the batch and the commit's runs as one.
func (c *commit) applyWithRuns(batch *pebble.Batch) error {
	if len(c.Runs) == 0 {
		return c.e.applyLogged(batch, &c.changes, c.publish)
	}
	cells := 0
	for _, run := range c.Runs {
		cells += run.Size
	}
	if cells < bulkCells {
		if err := c.applyPending(batch, cells, c.e.pending.room); !errors.Is(err, errManyBytes) {
			return err
		}
	}
	if len(c.erased) == 0 {
		if entries, ok := sortedEntries(batch); ok {
			return c.applyBulk(entries)
		}
	}
	return c.applyPending(batch, cells, mostSegmentBytes)
}

func (c *commit) emit(run Run, write func(key, value []byte)) error {
	t := c.gates.table(run.Table)
	family, err := t.Family(run.Family)
	if err := errors.Join(err, t.writableBy(c.Owner)); err != nil {
		return err
	}
	if t.Owner == "" {
		return fault.Precondition.Errorf("table %q has no owner, so it takes no runs", t.Name)
	}
	var key []byte
	stored := appendStored(nil, datum.Value{}, c.Time.Now)
	header := len(stored)
	run.Cells(func(row []byte, qualifier string, v datum.Value) {
		key = appendCellKey(key[:0], t, row, family, qualifier)
		stored[0] = byte(v.Kind)
		stored = append(stored[:header], v.Data...)
		write(key, stored)
		if t.Feed {
			c.changes.addMerge(t.Name, row, family.Name, qualifier, v)
		}
	})
	return nil
}

type entry struct {
	key, value []byte
	deleted    bool
}

// sortedEntries returns the last write to each key of a batch, unless the batch
// deletes a range.
func sortedEntries(batch *pebble.Batch) ([]entry, bool) {
	var entries []entry
	for reader := batch.Reader(); len(reader) > 0; {
		kind, key, value, _, err := reader.Next()
		if err != nil || kind == pebble.InternalKeyKindRangeDelete {
			return nil, false
		}
		entries = append(entries, entry{key, value, kind == pebble.InternalKeyKindDelete})
	}
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return bytes.Equal(a.key, b.key) }), true
}

// applyBulk commits through files. Each run has its own, so that no file spans
// old data, which a compaction would then have to rewrite.
func (c *commit) applyBulk(entries []entry) (err error) {
	files := bulkFiles{e: c.e}
	defer func() {
		if err != nil {
			files.discard()
		}
	}()
	if err := c.writeRuns(&files); err != nil {
		return err
	}
	for i, entry := range entries {
		if i > 0 && !bytes.HasPrefix(entry.key, entries[i-1].key[:tableIDSize]) {
			_ = files.finish() // the error stays in files
		}
		files.write(entry)
	}
	if err := files.finish(); err != nil {
		return err
	}
	return c.e.feed.append(&c.changes, func(records []feedRecord) error {
		for _, record := range records {
			files.write(entry{key: record.key, value: record.value})
		}
		if err := files.finish(); err != nil {
			return err
		}
		return c.e.log.apply(func() error {
			// Files are durable at once, so earlier commits must be too: a crash
			// may take back only the last commits.
			c.e.log.sync()
			return c.e.db.Ingest(context.Background(), files.paths)
		}, c.publish)
	})
}

// RunWriters is how many runs of a large commit are written at once.
var RunWriters = min(cores.Count, 4)

func (c *commit) writeRuns(all *bulkFiles) error {
	var fed, others []Run
	for _, run := range c.Runs {
		if c.gates.table(run.Table).Feed {
			fed = append(fed, run)
		} else {
			others = append(others, run)
		}
	}
	// With the largest first, the writers finish at about the same time.
	slices.SortStableFunc(others, func(a, b Run) int { return b.Size - a.Size })
	tasks := append([][]Run{fed}, slices.Collect(slices.Chunk(others, 1))...) // the feed takes changes in order
	written := make([]bulkFiles, len(tasks))
	var writers errgroup.Group
	writers.SetLimit(RunWriters)
	for i, runs := range tasks {
		writers.Go(func() (err error) {
			files := bulkFiles{e: c.e}
			for k := 0; k < len(runs) && err == nil; k++ {
				err = errors.Join(c.emit(runs[k], files.merge), files.finish())
			}
			written[i] = files
			return err
		})
	}
	err := writers.Wait()
	for _, files := range written {
		all.paths = append(all.paths, files.paths...)
	}
	return err
}

// bulkFiles writes sorted files, and keeps its first error.
type bulkFiles struct {
	e       *Engine
	paths   []string
	current *sstable.Writer
	err     error
}

func (f *bulkFiles) ready() bool {
	if f.current == nil && f.err == nil {
		path := f.e.scratchPath("run")
		var file vfs.File
		if file, f.err = f.e.opts.FS.Create(path, vfs.WriteCategoryUnspecified); f.err == nil {
			f.paths = append(f.paths, path)
			f.current = sstable.NewWriter(objstorageprovider.NewFileWritable(file), f.e.dbOptions.MakeWriterOptions(0, f.e.db.TableFormat()))
		}
	}
	return f.err == nil
}

func (f *bulkFiles) merge(key, value []byte) {
	if f.ready() {
		f.err = f.current.Merge(key, value)
	}
}

func (f *bulkFiles) write(e entry) {
	switch {
	case !f.ready():
	case e.deleted:
		f.err = f.current.Delete(e.key)
	default:
		f.err = f.current.Set(e.key, e.value)
	}
}

// finish syncs and closes the current file.
func (f *bulkFiles) finish() error {
	if f.current != nil {
		f.err = errors.Join(f.err, f.current.Close())
		f.current = nil
	}
	return f.err
}

func (f *bulkFiles) discard() {
	_ = f.finish()
	for _, path := range f.paths {
		_ = f.e.opts.FS.Remove(path) // Open clears what is left
	}
}
