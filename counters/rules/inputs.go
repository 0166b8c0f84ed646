package rules

import (
	"slices"
	"strings"

	"counterd/base/datum"
)

// Input is a field that a stream reads from its events. A source whose values
// are all text, as CSV's are, needs to know how it is read.
type Input struct {
	Name string
	// Number is set if a counter reads it as one, and Boolean if a condition compares it with true or false.
	Number, Boolean bool
}

// Inputs returns the fields that the stream reads, in order of name.
func (s *Stream) Inputs() (inputs []Input) {
	uses := make([]Input, len(s.fields))
	for _, r := range s.Rules {
		for _, c := range r.Cells {
			if c.Kind != datum.KindInt && c.Kind != datum.KindUnique {
				uses[c.slot].Number = true
			}
		}
	}
	for _, t := range s.tests {
		for _, word := range [...][]byte{[]byte("true"), []byte("false")} {
			uses[t.slot].Boolean = uses[t.slot].Boolean || t.in.has(word) || t.not.has(word)
		}
	}
	for _, d := range slices.Backward(s.derived) {
		for _, from := range d.from {
			if d.URL == "" && d.Split == "" && d.Regex == "" {
				uses[from].Number = uses[from].Number || uses[d.slot].Number
				uses[from].Boolean = uses[from].Boolean || uses[d.slot].Boolean
			}
		}
	}
	for key, slot := range s.slots {
		if !key.derived && key.itemOf == nil {
			uses[slot].Name = key.name
			inputs = append(inputs, uses[slot])
		}
	}
	slices.SortFunc(inputs, func(a, b Input) int { return strings.Compare(a.Name, b.Name) })
	return inputs
}
