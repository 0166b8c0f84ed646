package rollup

import (
	"errors"
	"maps"
	"slices"

	"counterd/base/fault"
	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/engine"
)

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
func Apply(e *engine.Engine, plan *rules.Plan, opts ApplyOptions) error {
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
		if s.Def.Format == rules.FormatIncrements {
			continue
		}
		specs = append(specs, owned.Table(CoverageTable(name), name), owned.Table(owned.DuplicatesTable(name), name))
		extent, err := ReadExtent(v, name)
		if err != nil {
			return err
		}
		for _, r := range s.Rules {
			next, err := NextNote(v, s, r, extent, opts.ShortenKeep)
			if err == nil {
				err = keepExpired(draft, v, r, extent)
			}
			if err != nil {
				return err
			}
			spec := owned.Table(r.Table, name)
			spec.Note = next.Encode()
			specs, planned[r.Table] = append(specs, spec, owned.Table(RejectedTable(r.Table), name)), true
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

func ensureTable(draft *engine.Draft, spec engine.TableSpec) error {
	if stored, exists := draft.Table(spec.Name); exists {
		spec.Families, spec.Feed = stored.Families, stored.Feed
	}
	return draft.Put(spec)
}

func retiredSpec(v *engine.View, t *engine.Table) (engine.TableSpec, error) {
	spec := t.TableSpec
	n, err := readNote(t)
	if err != nil || n.Retired {
		return spec, err
	}
	extent, err := ReadExtent(v, n.Rollup.Stream)
	n.Retired = true
	for name, history := range n.Counters {
		if history.StoppedAt == nil {
			history.StoppedAt = &extent.Events
			n.Counters[name] = history
		}
	}
	spec.Note = n.Encode()
	return spec, err
}

// Drop deletes a rollup that has left the config, with its data.
func Drop(e *engine.Engine, name string) error {
	t, err := e.Table(name)
	if err != nil {
		return err
	}
	r, err := Of(t)
	if err != nil {
		return err
	}
	if !r.Retired {
		return fault.Precondition.Errorf("rollup %q is still in the config; remove it there first", name)
	}
	// The cutoffs go last: without them, expired buckets of a surviving table could revive.
	for _, table := range [...]string{name, RejectedTable(name)} {
		if err := e.DropTable(table, t.Owner); err != nil {
			return err
		}
	}
	_, err = e.Commit(&engine.Batch{State: []engine.State{{Key: cutoffsKey(name)}, {Key: gapsKey(name)}}})
	return err
}
