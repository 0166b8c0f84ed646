package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func scannerOf(fields ...string) *Scanner {
	paths := new(Paths)
	for slot, field := range fields {
		paths.Add(field, slot)
	}
	return NewScanner(paths, len(fields))
}

func (s *Scanner) show(v Value) string {
	switch v.Kind {
	case Text:
		return string(s.Text(v))
	case List:
		var items []string
		for _, item := range s.Items(v) {
			items = append(items, s.show(item))
		}
		return fmt.Sprint(items)
	}
	return [...]string{Absent: "<absent>", Null: "<null>", Object: "<object>", InList: "<in list>", NotUTF8: "<not UTF-8>"}[v.Kind]
}

func TestFields(t *testing.T) {
	s := scannerOf("a", "b.c") // one scanner, so that each event meets what the last taught it
	for _, c := range [][2]string{
		{`{"a":"x","b":{"c":7}}`, "x 7"},
		{`{"a": "x","b":{"c": 9007199254740993 }}`, "x 9007199254740993"},
		{`{"b":{"d":{"c":1}},"z":[{"a":1}]}`, "<absent> <absent>"},
		{`{"b.c":true,"a":null}`, "<null> true"},
		{`{"\u0061":"\/\u00e9\ud83d\ude00\n"}`, "/é😀\n <absent>"},
		{`{"a":["x",1,null,{"y":2}],"b":[{"c":1}]}`, "[x 1 <null> <object>] <in list>"},
		{"{\"a\":\"\xff\",\"b\":{\"c\":\"\\ud800\"}}", "<not UTF-8> <not UTF-8>"},
		{"{\"unread\":\"\xff\",\"a\":1,\"a\":2}", "2 <absent>"},
		{"{\n  \"a\" : {} ,\n  \"b\": {}\n}", "<object> <absent>"},
	} {
		if _, _, err := s.Next([]byte(c[0])); err != nil {
			t.Errorf("%s: %v", c[0], err)
		} else if got := s.show(s.Values[0]) + " " + s.show(s.Values[1]); got != c[1] {
			t.Errorf("%s gives %q, want %q", c[0], got, c[1])
		}
	}
}

func TestEventsOfARecord(t *testing.T) {
	for record, want := range map[string]string{
		"{\"a\":1}\n{\"a\":2}\r\n":           "1 2",
		`{"a":1}{"a":2}`:                     "1 2",
		"\x00\x00\x00\x00\x7b{\"a\":1}":      "1",
		"\xef\xbb\xbf {\"a\":1}":             "1",
		`{"a":1} x`:                          "bad",
		"{\"a\":1}\n{\"a\":\"cut\n{\"a\":3}": "1 bad 3",
		"{\"a\":1}\nnonsense\n{\"a\":3}":     "1 bad 3",
		"[\n{\"a\":1},\n{\"a\":2}\n]":        "1 2",
		`[{"a":"],\"["},{"a":[1,2]},]`:       `],"[ [1 2]`,
		`[null,{"a":1},7,[{"a":2}],{"a":tru},,{"a":3}{"a":4},{"a":5}]`: "bad 1 bad bad bad bad bad 5",
		"{\"a\":1}\n[{\"a\":2}]\n[]\n[{\"a\":3}] {\"a\":4}":            "1 2 3 4",
		"{\"a\":1}\n[]\n{\"a\":2}":                                     "1 2",
		`[{"a":1},{"a":2`:                                              "1 bad",
		`[{"a":1},`:                                                    "1 bad",
		`[{"a":1}] x`:                                                  "1 bad",
		"[INFO] a, b":                                                  "bad",
		" [ ] ":                                                        "",
		"{\"items\":[\n{\"a\":1}\n":                                    "bad",
		`{"a":` + strings.Repeat("[", 1<<20) + `}`:                     "bad",
	} {
		s := scannerOf("a")
		var got []string
		for rest := s.Start([]byte(record)); len(rest) > 0; {
			var err error
			if _, rest, err = s.Next(rest); err != nil {
				got = append(got, "bad")
			} else {
				got = append(got, s.show(s.Values[0]))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%.50q gives %v, want %s", record, got, want)
		}
	}
}

func TestKeysAsDataStayBounded(t *testing.T) {
	s := scannerOf("a")
	for i := range 3 * maxLearned {
		if _, _, err := s.Next(fmt.Appendf(nil, `{"k%d":1,"a":%d}`, i, i)); err != nil || s.show(s.Values[0]) != fmt.Sprint(i) {
			t.Fatalf("event %d gives %s, %v", i, s.show(s.Values[0]), err)
		}
	}
	if len(s.root.members) > maxLearned {
		t.Errorf("it remembers %d keys", len(s.root.members))
	}
}

var adEvent = []byte(`{"id":"0f3a77c1d2e94b5f8a6c01b2d3e4f5a6","type":"impression","time":"2026-12-01T00:00:00.000Z","campaign":"c7",` +
	`"ad":"a1007","page":"/p/512","user":"u220417","country":"DE","device":"phone","cost":0.1200}`)

func TestNextDoesNotAllocate(t *testing.T) {
	s := scannerOf("type", "time", "page", "cost")
	if n := testing.AllocsPerRun(100, func() { _, _, _ = s.Next(adEvent) }); n != 0 {
		t.Errorf("%v allocations an event", n)
	}
}

func BenchmarkNext(b *testing.B) {
	s := scannerOf("type", "time", "campaign", "ad", "page", "country", "cost")
	for b.Loop() {
		_, _, _ = s.Next(adEvent)
	}
}

// FuzzNext compares the scanner with encoding/json, on syntax and on values.
func FuzzNext(f *testing.F) {
	for _, seed := range []string{string(adEvent), `{"a":"\u00e9\"","b":{"c":-1.5e3}}`, `{"a":[1,[2],{"a":3}],"a":01}`, `{"a":1,}`, `{"a" :tru}`, `{,"a":1}`, `{"a":[1,]}`} {
		f.Add([]byte(`{"a":1,"b":{"c":2}}`), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, before, data []byte) {
		s := scannerOf("a", "b.c")
		if len(before) > 0 {
			_, _, _ = s.Next(before)
		}
		if len(data) == 0 || data[0] != '{' || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > MaxDepth {
			return
		}
		text, rest, err := s.Next(data)
		if whole := err == nil && len(rest) == 0; whole != json.Valid(data) || err == nil && !json.Valid(text) {
			t.Fatalf("%q gives %q and %v", data, text, err)
		}
		if err != nil || !utf8.Valid(text) {
			return
		}
		var object map[string]any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&object); err != nil {
			t.Fatal(err)
		}
		switch want := object["a"].(type) {
		case string, json.Number, bool:
			if got := s.Values[0]; s.show(got) != fmt.Sprint(want) && (got.Kind != NotUTF8 || !strings.ContainsRune(fmt.Sprint(want), utf8.RuneError)) {
				t.Fatalf("%q gives a = %q, want %q", data, s.show(got), want)
			}
		case nil:
			if !s.Values[0].Missing() {
				t.Fatalf("%q gives a = %q", data, s.show(s.Values[0]))
			}
		}
	})
}

func TestTooManyItemsInsideAnItemSpoilItsFields(t *testing.T) {
	outer, inner := new(Paths), new(Paths)
	outer.Add("items", 0)
	inner.Add("tags", 1)
	inner.Add("price", 2)
	s := NewScanner(outer, 3)
	if _, _, err := s.Next([]byte(`{"items":[{"tags":[` + strings.Repeat("1,", MaxItems) + `1],"price":5}]}`)); err != nil {
		t.Fatal(err)
	}
	if s.Enter(s.Items(s.Values[0])[0], inner); s.Values[2].Kind != Invalid {
		t.Errorf("the price is of kind %d", s.Values[2].Kind)
	}
}
