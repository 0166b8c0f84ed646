package rules

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"counterd/counters/event"
)

// test is a [Condition] on one slot. Rules that have the same one share it, and
// it is run once an event.
type test struct {
	// bit is its place in Evaluator.passed; without one, index is its place in Evaluator.results.
	bit     uint64
	index   int
	slot    int
	ofItem  bool
	def     Condition
	in, not valueSet
	regex   *regexp.Regexp
}

type valueSet struct {
	few     []string
	many    map[string]bool
	missing bool
	// whole is set if a value is a whole number, which pandas and others may write as 2.0.
	whole bool
}

var wholeNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)

func newValueSet(values []*string) (set valueSet) {
	for _, value := range values {
		if value == nil {
			set.missing = true
		} else {
			set.few, set.whole = append(set.few, *value), set.whole || wholeNumber.MatchString(*value)
		}
	}
	if len(set.few) > 8 {
		set.many = map[string]bool{}
		for _, value := range set.few {
			set.many[value] = true
		}
		set.few = nil
	}
	return set
}

func (s *valueSet) has(text []byte) bool {
	for _, value := range s.few {
		if value == string(text) {
			return true
		}
	}
	return s.many != nil && s.many[string(text)] || s.whole && s.hasAsFraction(text)
}

func (s *valueSet) hasAsFraction(text []byte) bool {
	if len(text) == 0 || text[len(text)-1] != '0' {
		return false
	}
	whole, cut := bytes.CutSuffix(bytes.TrimRight(text, "0"), []byte("."))
	return cut && s.has(whole) && wholeNumber.Match(whole)
}

func (s *Stream) compileWhere(where Where, path []string, r *Rule) (tests []*test, err error) {
	for _, name := range slices.Sorted(maps.Keys(where)) {
		def, at := where[name], Under(path, name)
		t := &test{def: def, in: newValueSet(def.In), not: newValueSet(def.Not)}
		if len(def.In)+len(def.Not) == 0 && def.Regex == "" && def.Exists == nil {
			return nil, ErrorAt(at, "needs a value, a list of values, not, regex or exists")
		}
		if t.slot, err = s.watchedSlot(name, at, r); err != nil {
			return nil, err
		}
		t.ofItem = s.fields[t.slot].itemOf != nil
		if def.Regex != "" {
			if t.regex, err = regexp.Compile(def.Regex); err != nil {
				return nil, ErrorAt(Under(at, "regex"), "%v", err)
			}
		}
		if same := slices.IndexFunc(s.tests, func(other *test) bool { return other.slot == t.slot && SameJSON(other.def, def) }); same >= 0 {
			t = s.tests[same]
		} else {
			s.tests = append(s.tests, t)
			next := uint64(alwaysBit) << (len(s.equalities) + 1)
			if len(t.in.few) == 1 && SameJSON(def, Condition{In: def.In[:1]}) && !t.ofItem && next < firstOwnBit {
				t.bit, s.equalities = next, append(s.equalities, t)
			} else {
				t.index = s.lazyTests
				s.lazyTests++
			}
		}
		tests = append(tests, t)
	}
	return tests, nil
}

type testResult uint8

const (
	untested testResult = iota
	passed
	failed
	unreadable
)

func resultOf(ok bool) testResult {
	if ok {
		return passed
	}
	return failed
}

// run tests a value. A list passes if an item is wanted and none is ruled out.
func (t *test) run(scanner *event.Scanner, v event.Value) testResult {
	anyWanted := len(t.def.In) == 0 && t.regex == nil
	// Whether a field exists is unknown inside a list, or in an item that could not be entered.
	if t.def.Exists != nil && v.Kind != event.InList && (v.Kind != event.Invalid || !t.ofItem) {
		if *t.def.Exists == v.Missing() {
			return failed
		}
		if anyWanted && len(t.def.Not) == 0 {
			return passed
		}
	}
	items := []event.Value{v}
	if v.Kind == event.List {
		items = scanner.Items(v)
	}
	for _, item := range items {
		switch item.Kind {
		case event.Text:
			text := scanner.Text(item)
			if t.not.has(text) {
				return failed
			}
			anyWanted = anyWanted || (len(t.def.In) == 0 || t.in.has(text)) && (t.regex == nil || t.regex.Match(text))
		case event.Absent, event.Null:
			if t.not.missing {
				return failed
			}
			anyWanted = anyWanted || t.in.missing && t.regex == nil
		default:
			return unreadable
		}
	}
	return resultOf(anyWanted)
}
