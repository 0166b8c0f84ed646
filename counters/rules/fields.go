package rules

import (
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"counterd/base/suggest"
	"counterd/counters/event"
)

// FieldWatch notices fields that the rules read and events lack: always, as with
// a misspelt name, or of late, as when a producer has renamed one.
type FieldWatch map[string]FieldSighting

// FieldSighting is what is known of one field.
type FieldSighting struct {
	Seen bool `json:"seen,omitempty"`
	// Items is set if the numbers below count the items of a list, not events.
	Items bool `json:"items,omitempty"`
	// With counts the events that have had the field, and Without those since the last.
	With    int64 `json:"with,omitempty"`
	Without int64 `json:"without,omitempty"`
	// Longest is the most events in a row that have lacked it before. It tells a rare field from a lost one.
	Longest int64 `json:"longest,omitempty"`
	// Nearest is a key that events do have, and that is spelt much like it.
	Nearest string `json:"nearest,omitempty"`
}

const (
	// A field has stopped once it is absent from this many events in a row, and from so many times as many as ever before.
	stoppedEvents, stoppedFactor = 1000, 10
	// With fewer sightings than this it may just be rare, unless a like spelling has come instead.
	usualSightings = 10
	// Longest is halved after so many sightings, or one outage would hide the next.
	forgetSightings = 10_000
)

func (f FieldSighting) overdue() bool {
	return f.Without >= max(stoppedEvents, stoppedFactor*f.Longest)
}

func (f FieldSighting) lacking() bool {
	return !f.Seen || f.overdue() && (f.With >= usualSightings || f.Nearest != "")
}

// watchedField is what one evaluator has seen of a field. Only events that lack it cost any work.
type watchedField struct {
	slot int
	// items counts the items that could have had it, if it is a field of theirs.
	items int64
	// absent counts those events or items. The latest run of them ends with number last.
	absent, run, last, longest int64
	// null is set if one had it without a value, which at least shows that it is spelt right.
	null bool
}

func hasNoValue(v event.Value) bool { return v.Missing() || v.Empty() }

// noteMissing notes that the nth event or item lacks the field.
func (w *watchedField) noteMissing(nth int64, v event.Value) {
	if w.last != nth-1 {
		w.longest, w.run = max(w.longest, w.run), 0
	}
	w.absent, w.run, w.last = w.absent+1, w.run+1, nth
	w.null = w.null || v.Kind != event.Absent
}

func (e *Evaluator) noteFields() {
	e.read++
	for i := range e.watched {
		if w := &e.watched[i]; hasNoValue(e.Scanner.Values[w.slot]) {
			w.noteMissing(e.read, e.Scanner.Values[w.slot])
		}
	}
}

// ResetFields forgets which fields the events so far have lacked.
func (e *Evaluator) ResetFields() {
	e.read = 0
	clear(e.itemWatch)
	for i, w := range e.watched {
		e.watched[i] = watchedField{slot: w.slot}
	}
}

// noteItemField notes whether the current item has a field.
func (e *Evaluator) noteItemField(slot int) {
	if e.large.take != nil { // this is the second pass over the event
		return
	}
	w := &e.itemWatch[slot]
	if w.items++; hasNoValue(e.Scanner.Values[slot]) {
		w.noteMissing(w.items, e.Scanner.Values[slot])
	}
}

// seen returns what the evaluator has seen of a watched field, and in how many events or items.
func (e *Evaluator) seen(slot int) (w *watchedField, read int64) {
	if e.fields[slot].itemOf != nil {
		return &e.itemWatch[slot], e.itemWatch[slot].items
	}
	return &e.watched[slices.IndexFunc(e.watched, func(w watchedField) bool { return w.slot == slot })], e.read
}

// With returns the watch after a batch. It does not change w.
func (w FieldWatch) With(evaluators []*Evaluator) FieldWatch {
	evaluators = slices.DeleteFunc(slices.Clone(evaluators), func(e *Evaluator) bool { return e.read == 0 })
	if len(evaluators) == 0 {
		return w
	}
	next := FieldWatch{}
	for _, watched := range evaluators[0].watched {
		name := evaluators[0].fields[watched.slot].name
		next[name] = w[name].after(evaluators, watched.slot)
	}
	// Items come last: of a field inside a list, the event shows only that the list is there.
	for slot, f := range evaluators[0].fields {
		if f.itemOf == nil || !f.watched {
			continue
		}
		_, decided := next[f.name]
		if slices.ContainsFunc(evaluators, func(e *Evaluator) bool { return e.itemWatch[slot].items > 0 }) {
			next[f.name] = w[f.name].after(evaluators, slot)
		} else if before, known := w[f.name]; known && !decided {
			next[f.name] = before
		}
	}
	return next
}

// after returns the sighting that follows a batch, for one of the evaluators' watched fields.
func (f FieldSighting) after(evaluators []*Evaluator, slot int) FieldSighting {
	// The evaluators worked side by side, so their last runs make one.
	var with, without, longest int64
	var lacker *Evaluator
	for _, e := range evaluators {
		w, read := e.seen(slot)
		f.Seen = f.Seen || w.null
		with, longest = with+read-w.absent, max(longest, w.longest)
		if w.last == read && read > 0 {
			without, lacker = without+w.run, e
		} else {
			longest = max(longest, w.run)
		}
	}
	if with > 0 {
		halvings := (f.With+with)/forgetSightings - f.With/forgetSightings
		f = FieldSighting{Seen: true, With: f.With + with, Longest: max(max(f.Longest, f.Without)>>halvings, longest)}
	}
	f.Items = evaluators[0].fields[slot].itemOf != nil
	// Looking for a like spelling is slow, so it waits for the run to double.
	doubled, wasOverdue := bits.Len64(uint64(f.Without+without)) > bits.Len64(uint64(f.Without)), f.overdue()
	if f.Without += without; f.Nearest == "" && (doubled && (!f.Seen || wasOverdue) || !wasOverdue && f.overdue()) && lacker != nil {
		f.Nearest = lacker.likeSpelling(lacker.fields[slot])
	}
	return f
}

// plainWords is what a like spelling may add to a name. Any token is shown it, and other keys may hold data, such as an address.
var plainWords = regexp.MustCompile(`^[\pL_. -]+\d{0,2}$`)

// likeSpelling returns a key of recent events that no rule reads and that may stand for a field, or "".
func (e *Evaluator) likeSpelling(f field) string {
	if f.itemOf == nil {
		return e.likeKey(f, &e.paths, "")
	}
	for i := range slices.Backward(f.itemOf.each.levels) {
		if l := &f.itemOf.each.levels[i]; strings.HasPrefix(f.name, l.name+".") {
			if key := e.likeKey(f, &l.paths, l.name+"."); key != "" {
				return l.name + "." + key
			}
		}
	}
	return ""
}

// likeKey looks among the keys of events, or of the items whose fields' names start with prefix.
func (e *Evaluator) likeKey(f field, paths *event.Paths, prefix string) string {
	keys := slices.DeleteFunc(e.Scanner.Keys(paths), func(key string) bool {
		_, read := e.slots[fieldKey{name: prefix + key, itemOf: f.itemOf}]
		return read
	})
	for _, name := range append([]string{f.name[len(prefix):]}, e.Def.Fields[f.name].From...) {
		if nearest := suggest.Nearest(name, keys); nearest != "" {
			return nearest
		}
		for _, key := range keys {
			before, after, found := strings.Cut(strings.ToLower(key), strings.ToLower(name))
			if found && len(before+after) <= 32 && plainWords.MatchString(before+after) && (before == "" && !strings.Contains(after, ".") || endsInWord(key, name)) {
				return key
			}
		}
	}
	return ""
}

// endsInWord reports whether a key such as totalCost, total_cost or bid.cost ends in a name such as cost.
func endsInWord(key, name string) bool {
	at := len(key) - len(name)
	return at > 0 && strings.EqualFold(key[at:], name) && (key[at] != name[0] || strings.ContainsRune("_.- ", rune(key[at-1])))
}

// Lacking returns the fields that no event has had, or that have stopped arriving, in order.
func (w FieldWatch) Lacking() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w)), func(name string) bool { return !w[name].lacking() })
}

// Warning describes a field that is lacking.
func (w FieldWatch) Warning(name string) string {
	f, unit := w[name], "events"
	if f.Items {
		unit = "list items"
	}
	switch {
	case f.Seen && f.Nearest != "":
		return fmt.Sprintf("the field %q has stopped arriving: none of the last %d %s has it; has it become %q?", name, f.Without, unit, f.Nearest)
	case f.Seen:
		return fmt.Sprintf("the field %q has stopped arriving: none of the last %d %s has it; check the producers", name, f.Without, unit)
	case f.Nearest != "":
		return fmt.Sprintf("none of the %d %s so far has the field %q; did you mean %q?", f.Without, unit, name, f.Nearest)
	}
	return fmt.Sprintf("none of the %d %s so far has the field %q; check its spelling in the config", f.Without, unit, name)
}
