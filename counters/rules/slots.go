package rules

import (
	"slices"
	"strings"

	"counterd/counters/event"
)

type field struct {
	name string
	// watched is set if it is worth a warning when no event has the field.
	watched bool
	// itemOf is the rule with whose items it changes, or nil.
	itemOf *Rule
}

// fieldKey tells apart the fields that share a name.
type fieldKey struct {
	name    string
	derived bool
	itemOf  *Rule
}

func (s *Stream) newSlot(key fieldKey) int {
	s.slots[key] = len(s.fields)
	s.fields = append(s.fields, field{name: key.name, itemOf: key.itemOf})
	return len(s.fields) - 1
}

func (s *Stream) slotsOf(names []string, path []string, r *Rule) (slots []int, err error) {
	slots = make([]int, len(names))
	for i, name := range names {
		if slots[i], err = s.watchedSlot(name, path, r); err != nil {
			return nil, err
		}
	}
	return slots, nil
}

// watchedSlot returns the slot of a field that a rule, or with nil the stream, reads.
func (s *Stream) watchedSlot(name string, path []string, r *Rule) (int, error) {
	if r != nil && r.each != nil {
		if slot, err := s.itemSlot(r, name, path); slot >= 0 || err != nil {
			return slot, err
		}
	}
	slot, err := s.slotOf(name, path, nil)
	if err == nil {
		s.fields[slot].watched = true
	}
	return slot, err
}

// slotOf returns the slot of a field. deriving lists the derived fields that wait for it.
func (s *Stream) slotOf(name string, path, deriving []string) (int, error) {
	def, derived := s.Def.Fields[name]
	if !derived || len(deriving) > 0 && deriving[len(deriving)-1] == name { // page: {from: page, lower: true}
		return s.pathSlot(fieldKey{name: name}, &s.paths, name, path)
	}
	key := fieldKey{name: name, derived: true}
	if slot, ok := s.slots[key]; ok {
		return slot, nil
	}
	path = []string{"streams", s.Name, "fields", name}
	if slices.Contains(deriving, name) {
		return 0, ErrorAt(path, "is derived from itself, through %s", strings.Join(deriving[1:], ", "))
	}
	d, err := newDerivation(def, path)
	if err != nil {
		return 0, err
	}
	for _, from := range def.From {
		slot, err := s.slotOf(from, Under(path, "from"), append(deriving, name))
		if err != nil {
			return 0, err
		}
		d.from = append(d.from, slot)
	}
	d.slot = s.newSlot(key)
	s.derived = append(s.derived, d)
	return d.slot, nil
}

func (s *Stream) pathSlot(key fieldKey, paths *event.Paths, inner string, path []string) (int, error) {
	if slot, ok := s.slots[key]; ok {
		return slot, nil
	}
	if err := checkPath(key.name, inner, path); err != nil {
		return 0, err
	}
	slot := s.newSlot(key)
	paths.Add(inner, slot)
	return slot, nil
}

// checkPath checks inner, the part of a field's name that is looked up in an event or an item.
func checkPath(name, inner string, path []string) error {
	if inner == "" || strings.Count(inner, ".") >= event.MaxPathParts {
		return ErrorAt(path, "field %q must have a name of 1 to %d dotted parts", name, event.MaxPathParts)
	}
	return nil
}
