package rules

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
)

// A config's True is the values "True" and "true". Store format 1 holds only the first.
var capitalBoolean = regexp.MustCompile(`("True"|"TRUE")(?:,"true")+|("False"|"FALSE")(?:,"false")+`)

// SameSetting reports whether a stored setting is the config's. Both are JSON.
func SameSetting(stored, now string) bool {
	return capitalBoolean.ReplaceAllString(stored, "$1$2") == capitalBoolean.ReplaceAllString(now, "$1$2")
}

// SameJSON compares definitions as they are stored, where nil and empty are one.
func SameJSON(a, b any) bool { return Setting(a) == Setting(b) }

// Setting returns a setting as it is compared, and shown in errors.
func Setting(v any) string {
	text, _ := json.Marshal(v) // definitions are plain data
	if s := string(text); s != "null" && s != "[]" && s != "{}" && s != `""` {
		return s
	}
	return "nothing"
}

// UsedBy returns the stream's settings that a rule's counts depend on.
func (s *Stream) UsedBy(r *Rule) StreamDef {
	used := StreamDef{Time: s.Def.Time, ID: s.Def.ID, Where: s.Def.Where, Fields: map[string]FieldDef{}}
	for _, name := range FieldsRead(s.Def, r.Def, r.Def.Counters) {
		if def, derived := s.Def.Fields[name]; derived {
			used.Fields[name] = def
		}
	}
	return used
}

// FieldsRead returns the fields that some counters of a rollup depend on.
func FieldsRead(s StreamDef, r RollupDef, counters []CounterDef) []string {
	names := slices.Concat(r.By, []string{r.Each, s.Time.Field}, slices.Collect(maps.Keys(s.Where)), slices.Collect(maps.Keys(r.Where)))
	if s.ID != nil {
		names = append(names, s.ID.Fields...)
	}
	for _, c := range counters {
		names = slices.AppendSeq(append(names, c.Sum, c.Unique, c.Min, c.Max), maps.Keys(c.Where))
	}
	for i := 0; i < len(names); i++ {
		for _, from := range s.Fields[names[i]].From {
			if !slices.Contains(names, from) {
				names = append(names, from)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IDRule describes the settings that decide which events claim which ids, or is
// empty for a stream without ids.
func (s *Stream) IDRule() string {
	if s.Def.ID == nil {
		return ""
	}
	return settingsUsed(StreamDef{ID: &IDDef{Fields: s.Def.ID.Fields}, Where: s.Def.Where}, s.Def.Fields)
}

// settingsUsed describes some of a stream's settings, with the derived fields that they read.
func settingsUsed(some StreamDef, fields map[string]FieldDef) string {
	some.Fields = fields
	read := FieldsRead(some, RollupDef{}, nil)
	some.Fields = maps.Clone(fields)
	maps.DeleteFunc(some.Fields, func(name string, _ FieldDef) bool { return !slices.Contains(read, name) })
	return Setting(some)
}

// TimeRule describes the settings that give an event its time.
func (s *Stream) TimeRule() string { return settingsUsed(StreamDef{Time: s.Def.Time}, s.Def.Fields) }
