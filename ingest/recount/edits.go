package recount

import (
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// edit is a change to some rollups of one stream, which a [rebuild] carries out.
type edit struct {
	// file holds the new definitions. Its other edits are left for a reload.
	file    rules.Definitions
	rollups []string
}

// applyTo returns what a running stream becomes, or why it cannot.
func (d edit) applyTo(v *engine.View, running *rules.Stream) (*rules.Stream, error) {
	name := running.Name
	defs := rules.Definitions{Streams: map[string]rules.StreamDef{name: d.file.Streams[name]}, Rollups: map[string]rules.RollupDef{}}
	for _, r := range running.Rules {
		defs.Rollups[r.Name] = r.Def
	}
	for _, rollup := range d.rollups {
		defs.Rollups[rollup] = d.file.Rollups[rollup]
	}
	plan, err := rules.Compile(defs)
	if err != nil {
		return nil, err
	}
	next := plan.Streams[name]
	if rule := next.IDRule(); rule != "" && rule != running.IDRule() {
		return nil, fault.Precondition.Errorf("the file changes the id of stream %q, or the where that comes before it. Which events are duplicates was decided "+
			"as they arrived, and cannot be decided again. Put the setting back. %s", name, newStreamAdvice)
	}
	var affected, removed []string
	for _, r := range next.Rules {
		if slices.Contains(d.rollups, r.Name) {
			err = checkReplaceable(v, r)
		} else if _, err = rollup.NextNote(v, next, r, rollup.Extent{}, false); rollup.IsRefusal(err) {
			if err = nil; d.file.Rollups[r.Name].Stream == name {
				affected = append(affected, r.Name)
			} else {
				removed = append(removed, r.Name)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(affected) > 0 {
		return nil, fault.Precondition.Errorf("the file changes settings of stream %q that other rollups count by too, so they must switch together: "+
			"run `counterd recount %s`", name, strings.Join(slices.Concat(d.rollups, affected), " "))
	}
	if len(removed) == 0 {
		return next, nil
	}
	// These cannot go on under the new settings, and the file does not ask them to.
	for _, rollup := range removed {
		delete(defs.Rollups, rollup)
	}
	if plan, err = rules.Compile(defs); err != nil {
		return nil, err
	}
	return plan.Streams[name], nil
}

// checkReplaceable refuses the edits that no reading of history can make up for.
func checkReplaceable(v *engine.View, r *rules.Rule) error {
	t, err := v.Table(r.Name)
	if err != nil {
		return nil // the rollup is new
	}
	if !rollup.IsRollup(t) {
		return fault.Precondition.Errorf("a plain table already has the name %q; choose another, or drop the table", r.Name)
	}
	old, err := rollup.Of(t)
	if err != nil {
		return err
	}
	if old.Def.Stream != r.Def.Stream {
		return fault.Precondition.Errorf("rollup %q was counted from stream %q, and nothing shows that stream %q holds the same events; give it a new name",
			r.Name, old.Def.Stream, r.Def.Stream)
	}
	for _, size := range old.Def.Every {
		if keep, kept := r.Def.Keep[size], old.Def.Keep[size]; keep > 0 && (kept == 0 || keep < kept) {
			return fault.Precondition.Errorf("the file also keeps the %s buckets of rollup %q for less time, which deletes data. "+
				"Make that edit by itself, with `counterd serve --confirm-shorter-keep`", size, r.Name)
		}
	}
	return nil
}
