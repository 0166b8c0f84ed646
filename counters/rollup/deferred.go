package rollup

import (
	"maps"
	"slices"

	"counterd/counters/rules"
	"counterd/engine"
)

// Deferred returns definitions with the edits that need a recount taken back,
// so that a server can start on them, and the rollups that those concern.
func Deferred(e *engine.Engine, file rules.Definitions) (defs rules.Definitions, waiting []string, err error) {
	v, err := e.View()
	if err != nil {
		return defs, nil, err
	}
	defer v.Close()
	plan, err := rules.Compile(file)
	if err != nil {
		return defs, nil, err
	}
	defs = rules.Definitions{Streams: maps.Clone(file.Streams), Rollups: maps.Clone(file.Rollups)}
	for _, s := range plan.Streams {
		for _, r := range s.Rules {
			t, err := v.Table(r.Name)
			if err != nil || !IsRollup(t) {
				continue
			}
			if _, err = NextNote(v, s, r, Extent{}, true); !IsRefusal(err) {
				continue // Apply reports any other failure
			}
			old, err := readNote(t)
			if err != nil {
				return defs, nil, err
			}
			restore(defs, r.Name, old)
			waiting = append(waiting, r.Name)
		}
	}
	slices.Sort(waiting)
	return defs, waiting, nil
}

// restore puts back a rollup as it was counted, with the stream's settings that it used.
func restore(defs rules.Definitions, name string, old Note) {
	s, exists := defs.Streams[old.Rollup.Stream]
	if old.Retired || !exists || s.Format != rules.FormatEvents {
		delete(defs.Rollups, name)
		return
	}
	fields := map[string]rules.FieldDef{}
	maps.Copy(fields, s.Fields)
	for _, field := range rules.FieldsRead(old.Stream, old.Rollup, old.Rollup.Counters) {
		if def, derived := old.Stream.Fields[field]; derived {
			fields[field] = def
		} else {
			delete(fields, field)
		}
	}
	s.Time, s.ID, s.Where, s.Fields = old.Stream.Time, old.Stream.ID, old.Stream.Where, fields
	defs.Streams[old.Rollup.Stream], defs.Rollups[name] = s, old.Rollup
}
