// Package rules says what one event adds to which counters.
//
// [Compile] checks the definitions of streams and rollups, and an [Evaluator]
// applies them to events. The package has no store and reads no clock.
package rules

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"counterd/base/datum"
	"counterd/base/suggest"
	"counterd/counters/bucket"
	"counterd/counters/event"
)

// Plan is a checked set of definitions. It is never modified.
type Plan struct {
	Streams map[string]*Stream
}

// Stream is a stream's definition and its rollups, ready to count with.
type Stream struct {
	Name string
	Def  StreamDef
	// Rules are in order of name.
	Rules []*Rule

	paths event.Paths
	// fields has an entry for each slot of the scanner.
	fields  []field
	slots   map[fieldKey]int
	derived []*derivation // each after those that it reads
	tests   []*test
	// equalities are the tests for one value. They are so cheap that all run on every event, and each sets a bit.
	equalities []*test
	lazyTests  int

	timeSlot int // or -1
	zone     *time.Location
	layout   *event.Layout // or nil
	where    []*test
	idSlots  []int
}

// AbbreviatesZones reports whether the stream's time layout has a zone such as EST.
func (s *Stream) AbbreviatesZones() bool { return s.layout != nil && s.layout.Abbreviated }

// Rule is a rollup as its stream counts it.
type Rule struct {
	*Rollup
	// Table is where its cells go: the rollup's name.
	Table string

	// base is the size that events are summed under; the stored ones are made from it.
	base  bucket.Size
	where []*test
	by    []int
	each  *itemPlan // or nil
	// Cells are the stored counters, in order of name.
	Cells []Cell
	// RowWidth is the bytes that they take in a summed row, and CountOffsets has the counts' places there, by bit.
	RowWidth     int
	CountOffsets [64]uint8
	// counts has the bits of the counts that the equalities alone decide. others has all other cells.
	counts uint64
	others []*Cell
}

var streamName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// Compile checks definitions. Its error is a [*DefinitionError].
func Compile(defs Definitions) (*Plan, error) {
	plan := &Plan{Streams: map[string]*Stream{}}
	streams := slices.Sorted(maps.Keys(defs.Streams))
	for _, name := range streams {
		s, err := compileStream(name, defs.Streams[name])
		if err != nil {
			return nil, err
		}
		for _, table := range s.Def.Tables {
			if _, isRollup := defs.Rollups[table]; isRollup {
				return nil, ErrorAt([]string{"streams", name, "tables"}, "%q is a rollup, which takes no direct writes", table)
			}
		}
		plan.Streams[name] = s
	}
	for _, name := range slices.Sorted(maps.Keys(defs.Rollups)) {
		def := defs.Rollups[name]
		s, at := plan.Streams[def.Stream], []string{"rollups", name, "stream"}
		switch {
		case def.Stream == "":
			return nil, ErrorAt(at[:2], "needs a stream")
		case s == nil:
			return nil, ErrorAt(at, "no stream %q; %s", def.Stream, suggest.Hint(def.Stream, streams))
		case s.Def.Format == FormatIncrements:
			return nil, ErrorAt(at, "stream %q holds increments, not events", def.Stream)
		}
		if err := s.addRule(name, def); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func compileStream(name string, def StreamDef) (s *Stream, err error) {
	path := []string{"streams", name}
	s = &Stream{Name: name, Def: def, slots: map[fieldKey]int{}, timeSlot: -1}
	increments := def.Format == FormatIncrements
	switch {
	case len(name) > 200 || !streamName.MatchString(name):
		return nil, ErrorAt(path, "a stream's name is up to 200 letters, digits, _, . and -")
	case !increments && def.Format != FormatEvents:
		return nil, ErrorAt(Under(path, "format"), "unknown format %q; %s", def.Format, suggest.Hint(def.Format, []string{"events", FormatIncrements}))
	case increments && len(def.Tables) == 0:
		return nil, ErrorAt(path, "a stream of increments must list the tables that it may write to")
	case increments && (def.Time != TimeDef{} || def.ID != nil || len(def.Where)+len(def.Fields) > 0):
		return nil, ErrorAt(path, "a stream of increments takes no time, id, where or fields; a record's requestId makes it count once")
	case !increments && len(def.Tables) > 0:
		return nil, ErrorAt(Under(path, "tables"), "is only for `format: increments`")
	}
	// Unused derived fields are checked too, on a stream of their own so that no event pays for them.
	scratch := &Stream{Name: name, Def: def, slots: map[fieldKey]int{}}
	for _, field := range slices.Sorted(maps.Keys(def.Fields)) {
		if _, err := scratch.slotOf(field, path, nil); err != nil {
			return nil, err
		}
	}
	if err := s.compileTime(Under(path, "time")); err != nil {
		return nil, err
	}
	if def.ID != nil {
		s.Def.ID = &IDDef{def.ID.Fields, cmp.Or(def.ID.Window, DefaultIDWindow)}
		if len(def.ID.Fields) == 0 || def.ID.Window < 0 {
			return nil, ErrorAt(Under(path, "id"), "needs a field, and a window longer than zero")
		}
		if s.idSlots, err = s.slotsOf(def.ID.Fields, Under(path, "id"), nil); err != nil {
			return nil, err
		}
	}
	s.where, err = s.compileWhere(def.Where, Under(path, "where"), nil)
	return s, err
}

func (s *Stream) compileTime(path []string) (err error) {
	def := s.Def.Time
	if s.zone, err = LoadZone(def.Zone); err != nil {
		return ErrorAt(Under(path, "zone"), "%v", err)
	}
	if def.Field == "" {
		if def != (TimeDef{}) {
			return ErrorAt(path, "a layout or a zone needs a field")
		}
		return nil
	}
	if def.Layout != "" {
		var valid bool
		if s.layout, valid = event.NewLayout(def.Layout); !valid {
			return ErrorAt(Under(path, "layout"), "%q is not a strftime layout with a year, such as \"%%d/%%m/%%Y %%H:%%M\"", def.Layout)
		}
	}
	s.timeSlot, err = s.watchedSlot(def.Field, Under(path, "field"), nil)
	return err
}

func (s *Stream) addRule(name string, def RollupDef) (err error) {
	path := []string{"rollups", name}
	r := &Rule{Table: name}
	if r.Rollup, err = NewRollup(name, def); err != nil {
		return err
	}
	if r.base = r.Sizes[0]; r.base == bucket.Week && slices.Contains(r.Sizes, bucket.Month) {
		r.base = bucket.Day
	}
	if def.Each != "" {
		if err = s.compileEach(r, Under(path, "each")); err != nil {
			return err
		}
	}
	if r.by, err = s.slotsOf(def.By, Under(path, "by"), r); err != nil {
		return err
	}
	if r.where, err = s.compileWhere(def.Where, Under(path, "where"), r); err != nil {
		return err
	}
	for i := range r.Counters {
		c := Cell{Counter: &r.Counters[i]}
		if c.Kind == 0 {
			continue
		}
		at := Under(path, "counters", c.Name)
		if c.where, err = s.compileWhere(c.Where, Under(at, "where"), r); err != nil {
			return err
		}
		if c.Kind != datum.KindInt {
			if c.slot, err = s.watchedSlot(c.Field, Under(at, c.KindName()), r); err != nil {
				return err
			}
		}
		r.Cells = append(r.Cells, c)
	}
	slices.SortFunc(r.Cells, func(a, b Cell) int { return strings.Compare(a.Name, b.Name) })
	r.layOutCells()
	s.Rules = append(s.Rules, r)
	return nil
}
