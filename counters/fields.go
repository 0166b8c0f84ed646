package counters

import (
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"counterd/counters/event"
	"counterd/internal/suggest"
)

// FieldWatch notices fields that the rules read and events lack: always, as with
// a misspelt name, or of late, as when a producer has renamed one.
type FieldWatch map[string]FieldSighting

// FieldSighting is what is known of one field.
type FieldSighting struct {
	Seen bool `json:"seen,omitempty"`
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

// watchedField is what one summer has seen of a field. Only events that lack it cost any work.
type watchedField struct {
	slot int
	// absent counts those events. The latest run of them ends with the summer's event number last.
	absent, run, last, longest int64
	// null is set if one had it without a value, which at least shows that it is spelt right.
	null bool
}

func (s *Summer) noteFields() {
	s.read++
	for i := range s.watched {
		if w := &s.watched[i]; s.scanner.Values[w.slot].Missing() {
			if w.last != s.read-1 {
				w.longest, w.run = max(w.longest, w.run), 0
			}
			w.absent, w.run, w.last = w.absent+1, w.run+1, s.read
			w.null = w.null || s.scanner.Values[w.slot].Kind == event.Null
		}
	}
}

// With returns the watch after a batch. It does not change w.
func (w FieldWatch) With(summers []*Summer) FieldWatch {
	summers = slices.DeleteFunc(slices.Clone(summers), func(s *Summer) bool { return s.read == 0 })
	if len(summers) == 0 {
		return w
	}
	next := FieldWatch{}
	for i, watched := range summers[0].watched {
		name := summers[0].fields[watched.slot].name
		next[name] = w[name].after(summers, i)
	}
	return next
}

// after returns the sighting that follows a batch, for one of the summers' watched fields.
func (f FieldSighting) after(summers []*Summer, field int) FieldSighting {
	// The summers worked side by side, so their last runs make one.
	var with, without, longest int64
	var lacker *Summer
	for _, s := range summers {
		w := &s.watched[field]
		f.Seen = f.Seen || w.null
		with, longest = with+s.read-w.absent, max(longest, w.longest)
		if w.last == s.read {
			without, lacker = without+w.run, s
		} else {
			longest = max(longest, w.run)
		}
	}
	if with > 0 {
		halvings := (f.With+with)/forgetSightings - f.With/forgetSightings
		f = FieldSighting{Seen: true, With: f.With + with, Longest: max(max(f.Longest, f.Without)>>halvings, longest)}
	}
	// Looking for a like spelling is slow, so it waits for the run to double.
	doubled, wasOverdue := bits.Len64(uint64(f.Without+without)) > bits.Len64(uint64(f.Without)), f.overdue()
	if f.Without += without; f.Nearest == "" && (doubled && (!f.Seen || wasOverdue) || !wasOverdue && f.overdue()) && lacker != nil {
		f.Nearest = lacker.likeSpelling(lacker.fields[lacker.watched[field].slot].name)
	}
	return f
}

// plainWords is what a like spelling may add to a name. Any token is shown it, and other keys may hold data, such as an address.
var plainWords = regexp.MustCompile(`^[\pL_. -]{1,32}\d{0,2}$`)

// likeSpelling returns a key of recent events that no rule reads and that may stand for a field, or "".
func (s *Summer) likeSpelling(name string) string {
	keys := slices.DeleteFunc(s.scanner.Keys(), func(key string) bool {
		_, read := s.slots[fieldKey{name: key}]
		return read
	})
	for _, name := range append([]string{name}, s.Def.Fields[name].From...) {
		if nearest := suggest.Nearest(name, keys); nearest != "" {
			return nearest
		}
		for _, key := range keys {
			before, after, found := strings.Cut(strings.ToLower(key), strings.ToLower(name))
			if found && plainWords.MatchString(before+after) && (before == "" || endsInWord(key, name)) {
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
	f := w[name]
	switch {
	case f.Seen && f.Nearest != "":
		return fmt.Sprintf("the field %q has stopped arriving: none of the last %d events has it; has it become %q?", name, f.Without, f.Nearest)
	case f.Seen:
		return fmt.Sprintf("the field %q has stopped arriving: none of the last %d events has it; check the producers", name, f.Without)
	case f.Nearest != "":
		return fmt.Sprintf("none of the %d events so far has the field %q; did you mean %q?", f.Without, name, f.Nearest)
	}
	return fmt.Sprintf("none of the %d events so far has the field %q; check its spelling in the config", f.Without, name)
}
