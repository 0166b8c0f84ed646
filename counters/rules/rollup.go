package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/base/suggest"
	"counterd/counters/bucket"
)

// Limits on a rollup.
const (
	MaxCounters = 1000
	MaxBy       = 32
)

// Rollup is a checked definition of a rollup.
type Rollup struct {
	Name string
	Def  RollupDef
	// Counters are in the definition's order.
	Counters []Counter
	// Sizes are the stored bucket sizes, finest first.
	Sizes    []bucket.Size
	Calendar bucket.Calendar
}

// Counter is one counter of a rollup.
type Counter struct {
	CounterDef
	// Kind is that of its cells. A ratio has none.
	Kind datum.Kind
	// Field is the event's field that it reads, if any.
	Field string

	Dividend, Divisor int // of a ratio, in Rollup.Counters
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

// LoadZone returns a time zone by its name.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" { // which would change with the machine
		return nil, fmt.Errorf("unknown time zone %.100q; use an IANA name such as America/New_York", name)
	}
	return zone, nil
}

// NewRollup checks a definition.
func NewRollup(name string, def RollupDef) (*Rollup, error) {
	path := []string{"rollups", name}
	r := &Rollup{Name: name, Def: def}
	if err := limits.CheckTableName(name); err != nil {
		return nil, ErrorAt(path, "%v", err)
	}
	var err error
	if r.Calendar.Zone, err = LoadZone(def.Zone); err != nil {
		return nil, ErrorAt(Under(path, "zone"), "%v", err)
	}
	if len(def.By) > MaxBy {
		return nil, ErrorAt(Under(path, "by"), "%d fields are over the limit of %d", len(def.By), MaxBy)
	}
	for i, field := range def.By {
		if slices.Contains(def.By[:i], field) {
			return nil, ErrorAt(Under(path, "by"), "field %q is listed twice", field)
		}
	}
	if err := r.readSizes(path); err != nil {
		return nil, err
	}
	return r, r.readCounters(Under(path, "counters"))
}

func (r *Rollup) readSizes(path []string) error {
	for _, name := range r.Def.Every {
		size, ok := bucket.ParseSize(name)
		if !ok {
			return ErrorAt(Under(path, "every"), "unknown bucket size %q; %s", name, suggest.Hint(name, bucket.Names))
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
		switch at := Under(path, "keep", name); {
		case !slices.Contains(r.Def.Every, name):
			return ErrorAt(at, "%q is not in every; %s", name, suggest.Hint(name, r.Def.Every))
		case name == bucket.Total.String():
			return ErrorAt(at, "a total never ends, so it cannot expire")
		case r.Def.Keep[name] <= 0:
			return ErrorAt(at, "must be longer than zero")
		}
	}
	return nil
}

func (r *Rollup) readCounters(path []string) error {
	if n := len(r.Def.Counters); n == 0 || n > MaxCounters {
		return ErrorAt(path, "a rollup needs from 1 to %d counters, such as `events: {}`; it has %d", MaxCounters, n)
	}
	for _, def := range r.Def.Counters {
		at := Under(path, def.Name)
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
		_, taken := r.CounterIndex(def.Name)
		switch {
		case def.Name == "" || len(def.Name) > limits.MaxNameSize:
			return ErrorAt(at, "a counter's name has from 1 to %d bytes", limits.MaxNameSize)
		case taken == nil:
			return ErrorAt(at, "the counter is named twice")
		case kinds > 1:
			return ErrorAt(at, "a counter has only one of sum, unique, min, max and ratio")
		case c.Kind == 0 && len(def.Ratio) != 2:
			return ErrorAt(Under(at, "ratio"), "needs two counters: [dividend, divisor]")
		case c.Kind == 0 && len(def.Where) > 0:
			return ErrorAt(Under(at, "where"), "a ratio reads no events; put the where on its counters")
		}
		r.Counters = append(r.Counters, c)
	}
	for i := range r.Counters {
		c := &r.Counters[i]
		for side, name := range c.Ratio {
			at, err := r.CounterIndex(name)
			if err != nil {
				return ErrorAt(Under(path, c.Name, "ratio"), "%v", err)
			}
			if r.Counters[at].Kind == 0 {
				return ErrorAt(Under(path, c.Name, "ratio"), "%q is itself a ratio", name)
			}
			*[]*int{&c.Dividend, &c.Divisor}[side] = at
		}
	}
	return nil
}

// CounterIndex returns a counter's place in r.Counters.
func (r *Rollup) CounterIndex(name string) (int, error) {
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
