package engine

import (
	"context"
	"time"

	"counterd/engine/runs"
)

// stepSize bounds what a merge or a large commit hands Pebble at once.
func (e *Engine) stepSize() int { return int(min(e.opts.Memory/32, 2<<20)) }

// mergeRuns keeps the owned tables in few runs, and deletes those that nothing needs.
func (e *Engine) mergeRuns(ctx context.Context) {
	for ticks := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-e.runsAdded:
		}
		if err := e.mergeWhileDue(ctx, false); err != nil && ctx.Err() == nil && e.Corrupt() == nil {
			e.opts.Logger.Error("cannot merge blocks; trying again", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

// mergeWhileDue gives each table a step in turn, so that a long merge holds up no other.
func (e *Engine) mergeWhileDue(ctx context.Context, all bool) error {
	e.collecting.Lock()
	defer e.collecting.Unlock()
	for more := true; more && ctx.Err() == nil; {
		var err error
		if more, err = e.runs.Collect(); err != nil {
			return err
		}
		for _, t := range e.catalog.Load().tables {
			merged, err := e.mergeStep(t, all)
			if more = more || merged; err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *Engine) mergeStep(t *Table, all bool) (merged bool, err error) {
	if !t.inBlocks() || e.Writable() != nil {
		return false, nil
	}
	if err := e.admit(); err != nil {
		return false, err
	}
	t.gate.merging.Lock()
	defer t.gate.merging.Unlock()
	t.gate.RLock()
	defer t.gate.RUnlock()
	return e.runs.Merge(t.id, all)
}

// assistMerges makes a writer that outruns the merges do them. The caller holds no lock.
func (e *Engine) assistMerges(tables []*Table) {
	for _, t := range tables {
		for more := true; more && len(e.runs.List(t.id)) > runs.MaxRuns; {
			more, _ = e.mergeStep(t, false) // the background merge reports an error
		}
	}
	signal(e.runsAdded)
}
