// Package counters turns events into increments, and answers queries on them.
//
// [Compile] checks the definitions of streams and rollups, and [Apply] gives
// each rollup its table. A [Writer] and its [Summer]s sum a stream's events
// into runs for the engine; an event's fate never depends on the batch that it
// came in. [RunQuery] and [Reader] read the tables back, and give an error
// rather than a total that is quietly incomplete.
package counters

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/base/suggest"
	"counterd/counters/bucket"
	"counterd/engine"
)

// Family is the one family of a rollup's table.
const Family = "c"

// Limits on a rollup.
const (
	MaxCounters = 1000
	MaxBy       = 32
)

// Rollup is what is needed to read a rollup's table.
type Rollup struct {
	Name string
	Def  RollupDef
	// Counters are in the definition's order.
	Counters []Counter
	// Sizes are the stored bucket sizes, finest first.
	Sizes    []bucket.Size
	Calendar bucket.Calendar
	// Retired is set once the rollup has left the config. It can still be read.
	Retired bool

	history     map[string]counterHistory
	formerUntil int64 // see note
}

// Counter is one counter of a rollup.
type Counter struct {
	CounterDef
	// Kind is that of its cells. A ratio has none.
	Kind datum.Kind
	// Field is the event's field that it reads, if any.
	Field string

	dividend, divisor int // of a ratio, in Rollup.Counters
}

// KindName returns count, sum, unique, min, max or ratio.
func (c *Counter) KindName() string {
	switch c.Kind {
	case 0:
		return "ratio"
	case datum.KindInt:
		return "count"
	}
	return c.Kind.String()
}

// Whole reports whether the counter's values are always integers.
func (c *Counter) Whole() bool { return c.Kind == datum.KindInt || c.Kind == datum.KindUnique }

func faultAt(path []string, format string, args ...any) error {
	return &DefinitionError{Path: path, Message: fmt.Sprintf(format, args...)}
}

func under(path []string, keys ...string) []string { return slices.Concat(path, keys) }

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" { // which would change with the machine
		return nil, fmt.Errorf("unknown time zone %.100q; use an IANA name such as America/New_York", name)
	}
	return zone, nil
}

func newRollup(name string, def RollupDef) (*Rollup, error) {
	path := []string{"rollups", name}
	r := &Rollup{Name: name, Def: def}
	if err := limits.CheckTableName(name); err != nil {
		return nil, faultAt(path, "%v", err)
	}
	var err error
	if r.Calendar.Zone, err = loadZone(def.Zone); err != nil {
		return nil, faultAt(under(path, "zone"), "%v", err)
	}
	if len(def.By) > MaxBy {
		return nil, faultAt(under(path, "by"), "%d fields are over the limit of %d", len(def.By), MaxBy)
	}
	for i, field := range def.By {
		if slices.Contains(def.By[:i], field) {
			return nil, faultAt(under(path, "by"), "field %q is listed twice", field)
		}
	}
	if err := r.readSizes(path); err != nil {
		return nil, err
	}
	return r, r.readCounters(under(path, "counters"))
}

func (r *Rollup) readSizes(path []string) error {
	for _, name := range r.Def.Every {
		size, ok := bucket.ParseSize(name)
		if !ok {
			return faultAt(under(path, "every"), "unknown bucket size %q; %s", name, suggest.Hint(name, bucket.Names))
		}
		r.Sizes = append(r.Sizes, size)
	}
	if len(r.Sizes) == 0 {
		r.Sizes = []bucket.Size{bucket.Total}
	}
	slices.Sort(r.Sizes)
	r.Sizes = slices.Compact(r.Sizes)
	r.Def.Every = nil
	for _, size := range r.Sizes {
		r.Def.Every = append(r.Def.Every, size.String())
	}
	for _, name := range slices.Sorted(maps.Keys(r.Def.Keep)) {
		switch at := under(path, "keep", name); {
		case !slices.Contains(r.Def.Every, name):
			return faultAt(at, "%q is not in every; %s", name, suggest.Hint(name, r.Def.Every))
		case name == bucket.Total.String():
			return faultAt(at, "a total never ends, so it cannot expire")
		case r.Def.Keep[name] <= 0:
			return faultAt(at, "must be longer than zero")
		}
	}
	return nil
}

func (r *Rollup) readCounters(path []string) error {
	if n := len(r.Def.Counters); n == 0 || n > MaxCounters {
		return faultAt(path, "a rollup needs from 1 to %d counters, such as `events: {}`; it has %d", MaxCounters, n)
	}
	for _, def := range r.Def.Counters {
		at := under(path, def.Name)
		c, kinds := Counter{CounterDef: def, Kind: datum.KindInt}, 0
		for kind, field := range map[datum.Kind]string{datum.KindSum: def.Sum, datum.KindUnique: def.Unique, datum.KindMin: def.Min, datum.KindMax: def.Max} {
			if field != "" {
				c.Kind, c.Field = kind, field
				kinds++
			}
		}
		if def.Ratio != nil {
			c.Kind = 0
			kinds++
		}
		_, taken := r.counterIndex(def.Name)
		switch {
		case def.Name == "" || len(def.Name) > limits.MaxNameSize:
			return faultAt(at, "a counter's name has from 1 to %d bytes", limits.MaxNameSize)
		case taken == nil:
			return faultAt(at, "the counter is named twice")
		case kinds > 1:
			return faultAt(at, "a counter has only one of sum, unique, min, max and ratio")
		case c.Kind == 0 && len(def.Ratio) != 2:
			return faultAt(under(at, "ratio"), "needs two counters: [dividend, divisor]")
		case c.Kind == 0 && len(def.Where) > 0:
			return faultAt(under(at, "where"), "a ratio reads no events; put the where on its counters")
		}
		r.Counters = append(r.Counters, c)
	}
	for i := range r.Counters {
		c := &r.Counters[i]
		for side, name := range c.Ratio {
			at, err := r.counterIndex(name)
			if err != nil {
				return faultAt(under(path, c.Name, "ratio"), "%v", err)
			}
			if r.Counters[at].Kind == 0 {
				return faultAt(under(path, c.Name, "ratio"), "%q is itself a ratio", name)
			}
			*[]*int{&c.dividend, &c.divisor}[side] = at
		}
	}
	return nil
}

func (r *Rollup) counterIndex(name string) (int, error) {
	for i := range r.Counters {
		if r.Counters[i].Name == name {
			return i, nil
		}
	}
	names := make([]string, len(r.Counters))
	for i := range r.Counters {
		names[i] = r.Counters[i].Name
	}
	return 0, fault.Invalid.Errorf("rollup %q has no counter %.100q; %s", r.Name, name, suggest.Hint(name, names))
}

// Owner returns the engine's name for the writer of a stream's tables.
func Owner(stream string) string { return fmt.Sprintf("stream %q", stream) }

// IsRollup reports whether a table holds a rollup.
func IsRollup(t *engine.Table) bool { return len(t.Note) > 0 }

// rollups caches the last Rollup read from each table's note, by the table's name.
var rollups sync.Map

type cachedRollup struct {
	table  *engine.Table
	rollup *Rollup
}

// RollupOf returns the rollup that a table holds.
func RollupOf(t *engine.Table) (*Rollup, error) {
	if cached, ok := rollups.Load(t.Name); ok && cached.(cachedRollup).table == t {
		return cached.(cachedRollup).rollup, nil
	}
	n, err := readNote(t)
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(t.Name, "/") // a hidden table is named after its rollup
	r, err := newRollup(name, n.Rollup)
	if err != nil {
		return nil, fmt.Errorf("the stored definition of rollup %q: %w", t.Name, err)
	}
	r.Retired, r.history, r.formerUntil = n.Retired, n.Counters, n.FormerUntil
	rollups.Store(t.Name, cachedRollup{t, r})
	return r, nil
}

func readNote(t *engine.Table) (n note, err error) {
	if !IsRollup(t) {
		return n, fault.Invalid.Errorf("%q is a plain table, not a rollup; read it with get or scan", t.Name)
	}
	return n, json.Unmarshal(t.Note, &n)
}

// FindRollup returns a rollup and its table as they are in a view.
func FindRollup(v *engine.View, name string) (*Rollup, *engine.Table, error) {
	t, err := v.Table(name)
	if err != nil || t.Hidden() {
		var names []string
		for _, t := range v.Tables() {
			if IsRollup(t) && !t.Hidden() {
				names = append(names, t.Name)
			}
		}
		if len(names) == 0 {
			return nil, nil, fault.NotFound.Errorf("no rollup %.100q; the config has none", name)
		}
		return nil, nil, fault.NotFound.Errorf("no rollup %.100q; %s", name, suggest.Hint(name, names))
	}
	r, err := RollupOf(t)
	return r, t, err
}
