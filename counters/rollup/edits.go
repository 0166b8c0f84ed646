package rollup

import (
	"errors"
	"fmt"
	"strings"

	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/engine"
)

// NextNote returns the note that a rule's table is to have, if the stored table may become
// that rule's. extent is the stream's. shortenKeep confirms an edit of `keep` that deletes data.
func NextNote(v *engine.View, s *rules.Stream, r *rules.Rule, extent Extent, shortenKeep bool) (Note, error) {
	next := Note{Rollup: r.Def, Stream: s.UsedBy(r), Counters: map[string]CounterHistory{}}
	var old Note
	if t, err := v.Table(r.Table); err == nil {
		if !IsRollup(t) {
			return next, rules.ErrorAt([]string{"rollups", r.Name}, "a plain table already has this name; choose another, or drop the table")
		}
		if old, err = readNote(t); err != nil {
			return next, err
		}
		empty, err := isEmpty(v, t)
		if err != nil {
			return next, err
		}
		switch refusal := checkEdit(r.Name, old, next, shortenKeep || empty); {
		case refusal != nil && !empty:
			return next, refusal
		case refusal != nil: // with nothing counted, it starts afresh
			old = Note{}
		}
	}
	next.FormerUntil = old.FormerUntil
	for name, history := range old.Counters {
		if history.StoppedAt == nil {
			history.StoppedAt = &extent.Events
		}
		next.Counters[name] = history
	}
	for _, c := range r.Cells {
		history, known := next.Counters[c.Name]
		if !known || *history.StoppedAt != extent.Events {
			history.GapUntil = extent.Until
		}
		next.Counters[c.Name] = CounterHistory{Def: c.CounterDef, GapUntil: history.GapUntil}
	}
	// A removed counter may come back, and must then mean what it did.
	for name, def := range old.Stream.Fields {
		if _, used := next.Stream.Fields[name]; !used {
			next.Stream.Fields[name] = def
		}
	}
	return next, nil
}

func isEmpty(v *engine.View, t *engine.Table) (bool, error) {
	cursor, err := owned.Cursor(v, t.Name)
	if err != nil {
		return false, err
	}
	defer cursor.Close()
	return !cursor.First(), cursor.Err()
}

func checkEdit(name string, old, next Note, shortenKeep bool) error {
	type setting struct {
		path     []string
		was, now any
	}
	rollup, stream := []string{"rollups", name}, []string{"streams", next.Rollup.Stream}
	idFields := func(s rules.StreamDef) []string {
		if s.ID == nil {
			return nil
		}
		return s.ID.Fields
	}
	zone := func(name string) string { return strings.TrimPrefix(name, "UTC") }
	was, now := old.Rollup, next.Rollup
	settings := []setting{
		{rules.Under(rollup, "stream"), was.Stream, now.Stream},
		{rules.Under(rollup, "by"), was.By, now.By},
		{rules.Under(rollup, "every"), was.Every, now.Every},
		{rules.Under(rollup, "zone"), zone(was.Zone), zone(now.Zone)},
		{rules.Under(rollup, "where"), was.Where, now.Where},
		{rules.Under(rollup, "each"), was.Each, now.Each},
		{rules.Under(stream, "time"), old.Stream.Time, next.Stream.Time},
		{rules.Under(stream, "id"), idFields(old.Stream), idFields(next.Stream)},
		{rules.Under(stream, "where"), old.Stream.Where, next.Stream.Where},
	}
	var counted []rules.CounterDef
	for _, c := range now.Counters {
		if history, known := old.Counters[c.Name]; known {
			settings = append(settings, setting{rules.Under(rollup, "counters", c.Name), history.Def, c})
			counted = append(counted, c)
		}
	}
	for _, field := range rules.FieldsRead(next.Stream, now, counted) {
		settings = append(settings, setting{rules.Under(stream, "fields", field), fieldOrNil(old.Stream, field), fieldOrNil(next.Stream, field)})
	}
	for _, s := range settings {
		if !rules.SameSetting(rules.Setting(s.was), rules.Setting(s.now)) {
			return rules.ErrorAt(s.path, "rollup %q was counted with %s here, and %s would mix two meanings in its counters. "+
				"Put it back; or give the rollup a new name; or rebuild it from history with `counterd recount %s` "+
				"(if the server is stopped, first start it with `counterd serve --defer-edits`, which counts by the stored definition meanwhile)",
				name, rules.Setting(s.was), rules.Setting(s.now), name)
		}
	}
	for _, size := range now.Every {
		if keep, kept := now.Keep[size], was.Keep[size]; keep > 0 && (kept == 0 || keep < kept) && !shortenKeep {
			return fmt.Errorf("%w: %w", rules.ErrorAt(rules.Under(rollup, "keep", size), "is shorter than before"), ErrShorterKeep)
		}
	}
	return nil
}

func fieldOrNil(s rules.StreamDef, name string) *rules.FieldDef {
	if def, derived := s.Fields[name]; derived {
		return &def
	}
	return nil
}

// IsRefusal reports whether an error of [NextNote] refuses an edit.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*rules.DefinitionError](err)
	return refused
}
