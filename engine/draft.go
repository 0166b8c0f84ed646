package engine

import (
	"bytes"
	"maps"
	"slices"

	"counterd/base/fault"
)

// Draft gathers changes to any number of tables and state records, and commits
// all of them or none. It holds no lock until then. It may not be shared between goroutines.
type Draft struct {
	e *Engine
	// base is the catalog that the changes were worked out from.
	base  *catalog
	specs map[string]TableSpec
	state []State
}

// Draft starts from the tables as they are now.
func (e *Engine) Draft() *Draft {
	return &Draft{e: e, base: e.catalog.Load(), specs: map[string]TableSpec{}}
}

// Table returns a copy of a table's spec as the draft has it. If there is no
// such table, the spec has only its name.
func (d *Draft) Table(name string) (spec TableSpec, exists bool) {
	if spec, exists = d.specs[name]; !exists {
		spec, exists = d.base.spec(name)
	}
	spec.Families = slices.Clone(spec.Families)
	return spec, exists
}

// Put creates a table, or alters it as [Engine.AlterTable] does.
func (d *Draft) Put(spec TableSpec) error {
	if err := spec.Check(); err != nil {
		return err
	}
	d.specs[spec.Name] = spec
	return nil
}

// SetState writes or deletes a state record.
func (d *Draft) SetState(state State) { d.state = append(d.state, state) }

// Commit makes the changes in one write, which a low disk does not refuse. It
// fails if someone else has changed one of their tables since the draft began.
// The writers of a table that stays as it is are not held up.
func (d *Draft) Commit() error {
	var changed, existing []string
	for _, name := range slices.Sorted(maps.Keys(d.specs)) {
		if was, exists := d.base.spec(name); !was.equal(d.specs[name]) {
			if changed = append(changed, name); exists {
				existing = append(existing, name)
			}
		}
	}
	if len(changed) == 0 && len(d.state) == 0 {
		return nil
	}
	return d.e.changeSchema(existing, func(s *schemaChange) error {
		writeState(s.batch, d.state)
		for _, name := range changed {
			was, exists := d.base.spec(name)
			if now, _ := s.spec(name); !now.equal(was) {
				return fault.Precondition.Errorf("table %q was changed by another call meanwhile; try again", name)
			}
			write := s.create
			if exists {
				write = s.alter
			}
			if err := write(d.specs[name]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *catalog) spec(name string) (spec TableSpec, exists bool) {
	if t := c.tables[name]; t != nil {
		return t.TableSpec, true
	}
	return TableSpec{Name: name}, false
}

func (s TableSpec) equal(other TableSpec) bool {
	return s.Owner == other.Owner && s.Feed == other.Feed && s.Disabled == other.Disabled && bytes.Equal(s.Note, other.Note) &&
		slices.EqualFunc(s.Families, other.Families, func(a, b Family) bool { return a.Name == b.Name && a.TTL == b.TTL })
}
