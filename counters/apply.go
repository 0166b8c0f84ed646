package counters

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/engine"
)

// note is what a rollup's table remembers of how it was counted.
type note struct {
	Rollup RollupDef `json:"rollup"`
	// Stream holds the stream's settings that the rollup uses.
	Stream  StreamDef `json:"stream"`
	Retired bool      `json:"retired,omitempty"`
	// Counters has every counter that may have cells, removed ones too.
	Counters map[string]counterHistory `json:"counters"`
	// FormerUntil, if set, is a Unix second before which it may hold events as format 1 read them.
	FormerUntil int64 `json:"formerUntil,omitempty"`
}

type counterHistory struct {
	Def CounterDef `json:"def"`
	// StoppedAt is the stream's number of events when the counter left the config.
	StoppedAt *int64 `json:"stoppedAt,omitempty"`
	// GapUntil, if set, is a Unix second before which the counter lacks events.
	GapUntil int64 `json:"gapUntil,omitempty"`
}

// ApplyOptions adjust [Apply].
type ApplyOptions struct {
	// ShortenKeep confirms an edit of `keep` that deletes data.
	ShortenKeep bool
	// Commit, if set, is handed the changes to commit, so that it can add its own.
	Commit func(*engine.Draft) error
}

// ErrShorterKeep is wrapped by the error for an edit that needs ApplyOptions.ShortenKeep.
var ErrShorterKeep = errors.New("that deletes data, so it needs confirming")

// Apply makes the store's rollups those of a plan, while none of its streams is
// being counted. It refuses, before changing anything, an edit that would mix
// two meanings in one counter. A rollup that is not in the plan keeps its data,
// and one that comes back is enabled.
func Apply(e *engine.Engine, plan *Plan, opts ApplyOptions) error {
	draft := e.Draft() // before the view, so that its commit notices a table made in between
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	var specs []engine.TableSpec
	planned := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(plan.Streams)) {
		s := plan.Streams[name]
		if s.Def.Format == FormatIncrements {
			continue
		}
		specs = append(specs, ownedTable(coverageTable(name), name), ownedTable(duplicatesTable(name), name))
		for _, r := range s.Rules {
			spec, err := s.nextSpec(v, r, opts)
			if err != nil {
				return err
			}
			specs, planned[r.Table] = append(specs, spec, ownedTable(rejectedTable(r.Table), name)), true
		}
	}
	for _, t := range v.Tables() {
		if IsRollup(t) && !t.Hidden() && !planned[t.Name] {
			spec, err := retiredSpec(v, t)
			if err != nil {
				return err
			}
			specs = append(specs, spec)
		}
	}
	for _, spec := range specs {
		if err := ensureTable(draft, spec); err != nil {
			return err
		}
	}
	if opts.Commit != nil {
		return opts.Commit(draft)
	}
	return draft.Commit()
}

func ownedTable(name, stream string) engine.TableSpec {
	return engine.TableSpec{Name: name, Owner: Owner(stream), Families: []engine.Family{{Name: Family}}}
}

func ensureTable(draft *engine.Draft, spec engine.TableSpec) error {
	if stored, exists := draft.Table(spec.Name); exists {
		spec.Families, spec.Feed = stored.Families, stored.Feed
	}
	return draft.Put(spec)
}

// nextSpec returns the table that a rule needs, if the stored one may become that.
func (s *Stream) nextSpec(v *engine.View, r *Rule, opts ApplyOptions) (spec engine.TableSpec, err error) {
	extent, err := readExtent(v, s.Name)
	if err != nil {
		return spec, err
	}
	next := note{Rollup: r.Def, Stream: s.usedBy(r), Counters: map[string]counterHistory{}}
	var old note
	if t, err := v.Table(r.Table); err == nil {
		if !IsRollup(t) {
			return spec, faultAt([]string{"rollups", r.Name}, "a plain table already has this name; choose another, or drop the table")
		}
		if old, err = readNote(t); err != nil {
			return spec, err
		}
		empty, err := isEmpty(v, t)
		if err != nil {
			return spec, err
		}
		switch refusal := checkEdit(r.Name, old, next, opts.ShortenKeep || empty); {
		case refusal != nil && !empty:
			return spec, refusal
		case refusal != nil: // with nothing counted, it starts afresh
			old = note{}
		}
	}
	next.FormerUntil = old.FormerUntil
	for name, history := range old.Counters {
		if history.StoppedAt == nil {
			history.StoppedAt = &extent.events
		}
		next.Counters[name] = history
	}
	for _, c := range r.cells {
		history, known := next.Counters[c.Name]
		if !known || *history.StoppedAt != extent.events {
			history.GapUntil = extent.until
		}
		next.Counters[c.Name] = counterHistory{Def: c.CounterDef, GapUntil: history.GapUntil}
	}
	// A removed counter may come back, and must then mean what it did.
	for name, def := range old.Stream.Fields {
		if _, used := next.Stream.Fields[name]; !used {
			next.Stream.Fields[name] = def
		}
	}
	spec = ownedTable(r.Table, s.Name)
	spec.Note = []byte(toJSON(next))
	return spec, nil
}

func retiredSpec(v *engine.View, t *engine.Table) (engine.TableSpec, error) {
	spec := t.TableSpec
	n, err := readNote(t)
	if err != nil || n.Retired {
		return spec, err
	}
	extent, err := readExtent(v, n.Rollup.Stream)
	n.Retired = true
	for name, history := range n.Counters {
		if history.StoppedAt == nil {
			history.StoppedAt = &extent.events
			n.Counters[name] = history
		}
	}
	spec.Note = []byte(toJSON(n))
	return spec, err
}

func isEmpty(v *engine.View, t *engine.Table) (bool, error) {
	cursor, err := cursorOn(v, t.Name)
	if err != nil {
		return false, err
	}
	defer cursor.Close()
	return !cursor.First(), cursor.Err()
}

// usedBy returns the stream's settings that a rule's counts depend on.
func (s *Stream) usedBy(r *Rule) StreamDef {
	used := StreamDef{Time: s.Def.Time, ID: s.Def.ID, Where: s.Def.Where, Fields: map[string]FieldDef{}}
	for _, name := range fieldsRead(s.Def, r.Def, r.Def.Counters) {
		if def, derived := s.Def.Fields[name]; derived {
			used.Fields[name] = def
		}
	}
	return used
}

// fieldsRead returns the fields that some counters of a rollup depend on.
func fieldsRead(s StreamDef, r RollupDef, counters []CounterDef) []string {
	names := slices.Concat(r.By, []string{r.Each, s.Time.Field}, slices.Collect(maps.Keys(s.Where)), slices.Collect(maps.Keys(r.Where)))
	if s.ID != nil {
		names = append(names, s.ID.Fields...)
	}
	for _, c := range counters {
		names = slices.AppendSeq(append(names, c.Sum, c.Unique, c.Min, c.Max), maps.Keys(c.Where))
	}
	for i := 0; i < len(names); i++ {
		for _, from := range s.Fields[names[i]].From {
			if !slices.Contains(names, from) {
				names = append(names, from)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func checkEdit(name string, old, next note, shortenKeep bool) error {
	type setting struct {
		path     []string
		was, now any
	}
	rollup, stream := []string{"rollups", name}, []string{"streams", next.Rollup.Stream}
	idFields := func(s StreamDef) []string {
		if s.ID == nil {
			return nil
		}
		return s.ID.Fields
	}
	zone := func(name string) string { return strings.TrimPrefix(name, "UTC") }
	was, now := old.Rollup, next.Rollup
	settings := []setting{
		{under(rollup, "stream"), was.Stream, now.Stream},
		{under(rollup, "by"), was.By, now.By},
		{under(rollup, "every"), was.Every, now.Every},
		{under(rollup, "zone"), zone(was.Zone), zone(now.Zone)},
		{under(rollup, "where"), was.Where, now.Where},
		{under(rollup, "each"), was.Each, now.Each},
		{under(stream, "time"), old.Stream.Time, next.Stream.Time},
		{under(stream, "id"), idFields(old.Stream), idFields(next.Stream)},
		{under(stream, "where"), old.Stream.Where, next.Stream.Where},
	}
	var counted []CounterDef
	for _, c := range now.Counters {
		if history, known := old.Counters[c.Name]; known {
			settings = append(settings, setting{under(rollup, "counters", c.Name), history.Def, c})
			counted = append(counted, c)
		}
	}
	for _, field := range fieldsRead(next.Stream, now, counted) {
		settings = append(settings, setting{under(stream, "fields", field), fieldOrNil(old.Stream, field), fieldOrNil(next.Stream, field)})
	}
	for _, s := range settings {
		if !sameSetting(toJSON(s.was), toJSON(s.now)) {
			return faultAt(s.path, "rollup %q was counted with %s here, and %s would mix two meanings in its counters. "+
				"Put it back; or give the rollup a new name; or rebuild it from history with `counterd recount %s` "+
				"(if the server is stopped, first start it with `counterd serve --defer-edits`, which counts by the stored definition meanwhile)",
				name, toJSON(s.was), toJSON(s.now), name)
		}
	}
	for _, size := range now.Every {
		if keep, kept := now.Keep[size], was.Keep[size]; keep > 0 && (kept == 0 || keep < kept) && !shortenKeep {
			return fmt.Errorf("%w: %w", faultAt(under(rollup, "keep", size), "is shorter than before"), ErrShorterKeep)
		}
	}
	return nil
}

func fieldOrNil(s StreamDef, name string) *FieldDef {
	if def, derived := s.Fields[name]; derived {
		return &def
	}
	return nil
}

// DropRollup deletes a rollup that has left the config, with its data.
func DropRollup(e *engine.Engine, name string) error {
	t, err := e.Table(name)
	if err != nil {
		return err
	}
	r, err := RollupOf(t)
	if err != nil {
		return err
	}
	if !r.Retired {
		return fault.Precondition.Errorf("rollup %q is still in the config; remove it there first", name)
	}
	// The marks go last: without them, expired buckets of a surviving table could revive.
	for _, table := range [...]string{name, rejectedTable(name)} {
		if err := e.DropTable(table, t.Owner); err != nil {
			return err
		}
	}
	_, err = e.Commit(&engine.Batch{State: []engine.State{{Key: cutoffsKey(name)}, {Key: gapsKey(name)}}})
	return err
}
