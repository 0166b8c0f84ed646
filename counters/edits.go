package counters

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/engine"
)

// edit is a change to some rollups of one stream, which a [Rebuild] carries out.
type edit struct {
	// file holds the new definitions. Its other edits are left for a reload.
	file    Definitions
	rollups []string
}

// applyTo returns what a running stream becomes, or why it cannot.
func (d edit) applyTo(v *engine.View, running *Stream) (*Stream, error) {
	name := running.Name
	defs := Definitions{Streams: map[string]StreamDef{name: d.file.Streams[name]}, Rollups: map[string]RollupDef{}}
	for _, r := range running.Rules {
		defs.Rollups[r.Name] = r.Def
	}
	for _, rollup := range d.rollups {
		defs.Rollups[rollup] = d.file.Rollups[rollup]
	}
	plan, err := Compile(defs)
	if err != nil {
		return nil, err
	}
	next := plan.Streams[name]
	if rule := next.idRule(); rule != "" && rule != running.idRule() {
		return nil, fault.Precondition.Errorf("the file changes the id of stream %q, or the where that comes before it. Which events are duplicates was decided "+
			"as they arrived, and cannot be decided again. Put the setting back. %s", name, newStreamAdvice)
	}
	var affected, removed []string
	for _, r := range next.Rules {
		if slices.Contains(d.rollups, r.Name) {
			err = checkReplaceable(v, r)
		} else if _, err = next.nextSpec(v, r, ApplyOptions{}); isRefusal(err) {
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
	if plan, err = Compile(defs); err != nil {
		return nil, err
	}
	return plan.Streams[name], nil
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*DefinitionError](err)
	return refused
}

// checkReplaceable refuses the edits that no reading of history can make up for.
func checkReplaceable(v *engine.View, r *Rule) error {
	t, err := v.Table(r.Name)
	if err != nil {
		return nil // the rollup is new
	}
	if !IsRollup(t) {
		return fault.Precondition.Errorf("a plain table already has the name %q; choose another, or drop the table", r.Name)
	}
	old, err := RollupOf(t)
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

// Deferred returns definitions with the edits that need a recount taken back,
// so that a server can start on them, and the rollups that those concern.
func Deferred(e *engine.Engine, file Definitions) (defs Definitions, waiting []string, err error) {
	v, err := e.View()
	if err != nil {
		return defs, nil, err
	}
	defer v.Close()
	plan, err := Compile(file)
	if err != nil {
		return defs, nil, err
	}
	defs = Definitions{Streams: maps.Clone(file.Streams), Rollups: maps.Clone(file.Rollups)}
	for _, s := range plan.Streams {
		for _, r := range s.Rules {
			t, err := v.Table(r.Name)
			if err != nil || !IsRollup(t) {
				continue
			}
			if _, err = s.nextSpec(v, r, ApplyOptions{ShortenKeep: true}); !isRefusal(err) {
				continue // Apply reports any other failure
			}
			old, err := readNote(t)
			if err != nil {
				return defs, nil, err
			}
			defs.restore(r.Name, old)
			waiting = append(waiting, r.Name)
		}
	}
	slices.Sort(waiting)
	return defs, waiting, nil
}

// restore puts back a rollup as it was counted, with the stream's settings that it used.
func (defs Definitions) restore(name string, old note) {
	s, exists := defs.Streams[old.Rollup.Stream]
	if old.Retired || !exists || s.Format != FormatEvents {
		delete(defs.Rollups, name)
		return
	}
	fields := map[string]FieldDef{}
	maps.Copy(fields, s.Fields)
	for _, field := range fieldsRead(old.Stream, old.Rollup, old.Rollup.Counters) {
		if def, derived := old.Stream.Fields[field]; derived {
			fields[field] = def
		} else {
			delete(fields, field)
		}
	}
	s.Time, s.ID, s.Where, s.Fields = old.Stream.Time, old.Stream.ID, old.Stream.Where, fields
	defs.Streams[old.Rollup.Stream], defs.Rollups[name] = s, old.Rollup
}
