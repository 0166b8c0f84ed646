package engine

import (
	"maps"
	"slices"

	"counterd/base/fault"
)

// Switch gives tables the cells, families, owners and notes of others, which
// cease to exist, and writes state records, all in one step. with maps each name
// to the table that takes it; a name that no table has yet is simply taken.
func (e *Engine) Switch(with map[string]string, state ...State) error {
	names := slices.Collect(maps.Values(with))
	for name := range with {
		if _, err := e.Table(name); err == nil {
			names = append(names, name)
		}
	}
	return e.changeSchema(names, func(s *schemaChange) error {
		writeState(s.batch, state)
		for _, name := range slices.Sorted(maps.Keys(with)) {
			old, t := s.tables[name], *s.tables[with[name]]
			if old != nil {
				if !slices.Contains(names, name) {
					return fault.Exists.Errorf("table %q already exists", name)
				}
				s.erase(old)
				s.changes.addTableChange(ChangeReplace, name, old.Feed)
				t.Feed = old.Feed
			}
			s.remove(t.Name)
			t.Name = name
			if err := s.put(&t, t.TableSpec); err != nil {
				return err
			}
		}
		return nil
	})
}
