package engine

import (
	"cmp"
	"errors"
	"slices"

	"counterd/base/block"
	"counterd/base/fault"
	"counterd/engine/runs"
)

// Run is rows that are merged into an owned table. It takes no column locks
// and reads nothing: merges commute, and only the owner writes there.
type Run struct {
	Table string
	// Blocks are in order of row, and do not overlap.
	Blocks []block.Encoded
}

func (r *Run) size() (bytes int) {
	for _, b := range r.Blocks {
		bytes += b.Size()
	}
	return bytes
}

func (b *Batch) hasRuns() bool { return len(b.Runs) > 0 || b.Spill != nil }

// inBlocks reports whether the table is stored as runs of blocks, and not as a key for each cell.
func (t *Table) inBlocks() bool { return t.Owner != "" && t.id >= firstID }

func (t *Table) takesRunsFrom(owner string) error {
	if !t.inBlocks() {
		return fault.Precondition.Errorf("table %q has no owner, so it takes no runs", t.Name)
	}
	return t.writableBy(owner)
}

// rangeDelete is the rows of an owned table that a commit deletes.
type rangeDelete struct {
	table *Table
	runs.Range
}

// edit returns what the commit changes of a table's runs.
func (c *commit) edit(t *Table) *runs.Edit {
	at := slices.IndexFunc(c.edits, func(edit runs.Edit) bool { return edit.Table == t.id })
	if at < 0 {
		at, c.edits = len(c.edits), append(c.edits, runs.Edit{Table: t.id})
	}
	return &c.edits[at]
}

// editRuns deletes the commit's ranges of owned tables, and then adds its runs.
func (c *commit) editRuns() error {
	if !c.hasRuns() && len(c.deletes) == 0 {
		return nil
	}
	c.runs = c.e.runs.Writer(c.batch)
	r := c.e.runs.Reader()
	defer r.Close()
	ranges := map[*Table][]runs.Range{}
	for _, d := range c.deletes {
		ranges[d.table] = append(ranges[d.table], d.Range)
	}
	for t := range ranges {
		var err error
		if c.edit(t).Changed, err = c.runs.Delete(r, c.e.runs.List(t.id), ranges[t]); err != nil {
			return err
		}
	}
	for i := range c.Runs {
		if err := c.addRun(&c.Runs[i]); err != nil {
			return err
		}
	}
	return c.addSpill(r)
}

// addRun puts a run in the commit's batch or, if that would be large, writes it ahead.
func (c *commit) addRun(run *Run) (err error) {
	t := c.gates.table(run.Table)
	if err := t.takesRunsFrom(c.Owner); err != nil || len(run.Blocks) == 0 {
		return err
	}
	var stored runs.Run
	if c.batch.Len()+run.size() > c.e.stepSize()/2 {
		stored, err = c.e.runs.Stage(run.Blocks, c.Time.Now, c.e.admit)
		c.staged = append(c.staged, stored)
	} else {
		for _, encoded := range run.Blocks {
			err = c.runs.Append(&stored, encoded, c.Time.Now)
		}
	}
	edit := c.edit(t)
	edit.Added = append(edit.Added, stored)
	var b block.Block
	for i := 0; t.Feed && i < len(run.Blocks) && err == nil; i++ {
		if err = b.Parse(run.Blocks[i].Main); err == nil {
			b.Raw = run.Blocks[i].Raw
			err = c.changes.addMerges(c.e, t, &b)
		}
	}
	return err
}

func (c *commit) addSpill(r *runs.Reader) (err error) {
	for _, spilled := range c.Spill.all() {
		t := c.gates.table(spilled.table)
		if err := t.takesRunsFrom(c.Owner); err != nil {
			return err
		}
		edit := c.edit(t)
		for _, run := range spilled.runs {
			run.Written = c.Time.Now
			edit.Added = append(edit.Added, run)
		}
		if t.Feed {
			r.EachBlock(spilled.runs, nil, nil, func(b *block.Block) bool {
				err = errors.Join(err, c.changes.addMerges(c.e, t, b))
				return err == nil
			})
		}
	}
	return cmp.Or(err, r.Err())
}
