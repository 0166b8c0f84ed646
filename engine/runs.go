package engine

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"counterd/base/cores"
	"counterd/base/datum"
	"counterd/base/fault"
)

// bulkCells is the size from which runs go straight into sorted files, and not
// first through the log.
const bulkCells = 16 << 10

// feedSpillSize is how much of the feed a commit through files keeps in memory.
const feedSpillSize = 512 << 10

func (b *Batch) hasRuns() bool { return len(b.Runs) > 0 || b.Spill != nil }

// applyWithRuns hands Pebble the batch and the commit's runs as one.
func (c *commit) applyWithRuns(batch *pebble.Batch) error {
	if !c.hasRuns() {
		return c.e.applyLogged(batch, &c.changes, c.publish)
	}
	cells := 0
	for _, run := range c.Runs {
		cells += run.Size
	}
	if cells < bulkCells && c.Spill == nil {
		if err := c.applyPending(batch, cells, c.e.pending.room); !errors.Is(err, errRunsTooLarge) {
			return err
		}
	}
	if len(c.erased) == 0 {
		if entries, ok := sortedEntries(batch); ok {
			return c.applyBulk(entries)
		}
	}
	if c.Spill != nil {
		return errors.New("a batch with a spill cannot delete rows or ranges")
	}
	return c.applyPending(batch, cells, maxSegmentBytes)
}

// runFamily returns the family for an owner's run, if the table takes it.
func (t *Table) runFamily(name, owner string) (*Family, error) {
	if t.Owner == "" {
		return nil, fault.Precondition.Errorf("table %q has no owner, so it takes no runs", t.Name)
	}
	family, err := t.Family(name)
	return family, errors.Join(err, t.writableBy(owner))
}

// emit encodes a run's cells. It hands each to write, and to addChange too if the table has a feed.
func (c *commit) emit(run Run, write func(key, stored []byte), addChange func(table string, row []byte, family, qualifier string, v datum.Value)) error {
	t := c.gates.table(run.Table)
	family, err := t.runFamily(run.Family, c.Owner)
	if err != nil {
		return err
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
			addChange(t.Name, row, family.Name, qualifier, v)
		}
	})
	return nil
}

// addMerge adds a change to the feed of a commit through files, which may be larger than memory.
func (c *commit) addMerge(table string, row []byte, family, qualifier string, v datum.Value) {
	if c.changes.addMerge(table, row, family, qualifier, v); c.changes.size > feedSpillSize {
		c.changes.spill(c.e)
	}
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

// applyBulk commits through sstables, which Pebble ingests in one step.
func (c *commit) applyBulk(entries []entry) error {
	files := bulkFiles{e: c.e}
	defer files.discard()
	defer c.changes.discard()
	write := c.writeRuns
	if c.Spill != nil {
		write = c.writeSpill
	}
	if err := write(&files); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.deleted {
			files.delete(entry.key)
		} else {
			files.set(entry.key, entry.value)
		}
	}
	if err := files.finish(); err != nil {
		return err
	}
	return c.e.feed.append(&c.changes, files.set, func() error {
		if err := files.finish(); err != nil {
			return err
		}
		return c.e.log.apply(files.ingest, c.publish)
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
			defer c.e.startFileWriter()()
			files := bulkFiles{e: c.e}
			for k := 0; k < len(runs) && err == nil; k++ {
				err = errors.Join(c.emit(runs[k], files.merge, c.addMerge), files.finish())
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
