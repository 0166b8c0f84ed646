package rules

import (
	"slices"
	"strings"

	"counterd/counters/event"
)

// itemPlan is a compiled `each`. Any part of a path such as seatbid.bid may hold
// a list, and only an event shows which do. So the rule has its own slot for each
// field along or below the path, which the event fills, and then each item entered.
type itemPlan struct {
	// levels has seatbid, then seatbid.bid.
	levels []itemLevel
	// inherited are the slots that start with the event's values.
	inherited []slotCopy
	// watched are the slots of the items' fields that the rule reads.
	watched []int
}

type itemLevel struct {
	name string
	// slot holds the level's list, and then one item at a time.
	slot int
	// paths are the fields to pick out of such an item.
	paths event.Paths
}

type slotCopy struct{ from, to int }

func (s *Stream) compileEach(r *Rule, path []string) error {
	name := r.Def.Each
	list, err := s.watchedSlot(name, path, nil)
	if err != nil {
		return err
	}
	plan := new(itemPlan)
	_, derived := s.Def.Fields[name]
	for i, c := range name + "." {
		if c != '.' || i == 0 || derived && i < len(name) {
			continue
		}
		l := itemLevel{name: name[:i]}
		from := list
		if i < len(name) {
			if from, err = s.pathSlot(fieldKey{name: l.name}, &s.paths, l.name, path); err != nil {
				return err
			}
		}
		l.slot = s.newItemSlot(r, plan, l.name)
		plan.levels, plan.inherited = append(plan.levels, l), append(plan.inherited, slotCopy{from, l.slot})
	}
	r.each, s.fields[plan.levels[len(plan.levels)-1].slot].watched = plan, true
	return nil
}

// newItemSlot returns a slot that every list on the way to a field fills.
func (s *Stream) newItemSlot(r *Rule, plan *itemPlan, name string) int {
	slot := s.newSlot(fieldKey{name: name, itemOf: r})
	for i := range plan.levels {
		if inner, below := strings.CutPrefix(name, plan.levels[i].name+"."); below {
			plan.levels[i].paths.Add(inner, slot)
		}
	}
	return slot
}

// itemSlot returns the slot of a field that changes with a rule's items, or -1 for any other.
func (s *Stream) itemSlot(r *Rule, name string, path []string) (slot int, err error) {
	plan := r.each
	_, derived := s.Def.Fields[name]
	inner, innermost := strings.CutPrefix(name, r.Def.Each+".")
	slot, known := s.slots[fieldKey{name: name, itemOf: r}]
	switch {
	case name == r.Def.Each:
		return slot, nil
	case innermost:
		slot, err = s.pathSlot(fieldKey{name: name, itemOf: r}, &plan.levels[len(plan.levels)-1].paths, inner, path)
	case derived || !strings.HasPrefix(name, plan.levels[0].name+"."):
		return -1, nil
	case !known: // it is an outer item's
		var from int
		if from, err = s.slotOf(name, path, nil); err == nil {
			slot = s.newItemSlot(r, plan, name)
			plan.inherited = append(plan.inherited, slotCopy{from, slot})
		}
	}
	if err == nil && !slices.Contains(plan.watched, slot) {
		s.fields[slot].watched, plan.watched = true, append(plan.watched, slot)
	}
	return slot, err
}

func (e *Evaluator) addItems(index int, r *Rule) *refusal {
	for _, c := range r.each.inherited {
		e.Scanner.Values[c.to] = e.Scanner.Values[c.from]
	}
	return e.addLevels(index, r, r.each.levels)
}

// addLevels adds the items of the first of some levels that is a list, or else of the last.
func (e *Evaluator) addLevels(index int, r *Rule, levels []itemLevel) *refusal {
	values, last := e.Scanner.Values, levels[len(levels)-1].slot
	for len(levels) > 1 && (values[last].Kind != event.InList || values[levels[0].slot].Kind != event.List) {
		levels = levels[1:]
	}
	l := &levels[0]
	items := []event.Value{values[l.slot]}
	switch items[0].Kind {
	case event.Absent, event.Null:
		return nil
	case event.InList, event.Invalid:
		return e.badValue(l.slot)
	case event.List:
		items = e.Scanner.Items(items[0])
	}
	for _, item := range items {
		if item.Kind == event.List { // its items were not kept
			item.Kind = event.Invalid
		}
		values[l.slot] = item
		e.Scanner.Enter(item, &l.paths)
		if len(levels) > 1 {
			if values[last].Kind != event.InList {
				e.noteItemField(last)
			}
			if refused := e.addLevels(index, r, levels[1:]); refused != nil {
				return refused
			}
			continue
		}
		for _, slot := range r.each.watched {
			e.noteItemField(slot)
		}
		clear(e.results)
		if refused := e.addRow(index, r); refused != nil {
			return refused
		}
		if refused := e.limitItems(r); refused != nil {
			return refused
		}
	}
	return nil
}
