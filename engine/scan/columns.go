package scan

import (
	"slices"
	"sort"
	"strings"

	"counterd/base/fault"
	"counterd/engine"
)

// columnSet is the wanted families in order of name. An empty one wants everything.
type columnSet []wantedFamily

type wantedFamily struct {
	*engine.Family
	whole      bool
	qualifiers []string // in order
}

func newColumnSet(table *engine.Table, columns []string) (set columnSet, err error) {
	if len(columns) > MaxColumns {
		return nil, fault.Limit.Errorf("%d columns are over the limit of %d", len(columns), MaxColumns)
	}
	for _, column := range columns {
		name, qualifier, isCell := strings.Cut(column, ":")
		family, err := table.Family(name)
		if err != nil {
			return nil, err
		}
		i, found := slices.BinarySearchFunc(set, name, func(w wantedFamily, name string) int { return strings.Compare(w.Name, name) })
		if !found {
			set = slices.Insert(set, i, wantedFamily{Family: family})
		}
		set[i].whole = set[i].whole || !isCell
		set[i].qualifiers = append(set[i].qualifiers, qualifier)
	}
	for _, wanted := range set {
		slices.Sort(wanted.qualifiers)
	}
	return set, nil
}

// from returns the wanted qualifiers that are not before the given one.
func (w *wantedFamily) from(qualifier []byte) []string {
	return w.qualifiers[sort.Search(len(w.qualifiers), func(i int) bool { return w.qualifiers[i] >= string(qualifier) }):]
}

func (set columnSet) has(cell *engine.Cell) bool {
	for i := range set {
		if wanted := &set[i]; wanted.Family == cell.Family {
			if wanted.whole {
				return true
			}
			rest := wanted.from(cell.Qualifier)
			return len(rest) > 0 && rest[0] == string(cell.Qualifier)
		}
	}
	return len(set) == 0
}

// after returns the first wanted column after an unwanted cell, or no family.
func (set columnSet) after(cell *engine.Cell) (*engine.Family, string) {
	for i := range set {
		wanted := &set[i]
		if wanted.Name > cell.Family.Name {
			return wanted.Family, wanted.qualifiers[0] // empty if the whole family is wanted
		}
		if rest := wanted.from(cell.Qualifier); wanted.Family == cell.Family && len(rest) > 0 {
			return wanted.Family, rest[0]
		}
	}
	return nil, ""
}
