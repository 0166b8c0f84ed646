package event

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// FuzzArray compares an array's items with encoding/json's, and checks that scanning any other record ends.
func FuzzArray(f *testing.F) {
	for _, seed := range []string{`[{"a":"],\"["}, null ,[{"a":1}],{"b":[1,{}]} ]`, `[{"a":"\`, `[{},]`, "[{}]\n[]\n[1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, record string) {
		s := scannerOf("a")
		var got, want []string
		for rest := s.Start([]byte(record)); len(rest) > 0; {
			text, after, err := s.Next(rest)
			if len(after) >= len(rest) || err == nil && !json.Valid(text) {
				t.Fatalf("%q gives %q, %v, and leaves %q", rest, text, err, after)
			}
			if rest = after; err == nil {
				got = append(got, string(text))
			}
		}
		var items []json.RawMessage
		if json.Unmarshal([]byte(record), &items) != nil || strings.Count(record, "[")+strings.Count(record, "{") > MaxDepth {
			return
		}
		for _, item := range items {
			if item[0] == '{' {
				want = append(want, string(item))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q gives %q, want %q", record, got, want)
		}
	})
}
