package files

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"counterd/counters/event"
	"counterd/counters/rules"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

var fields = []rules.Input{{Name: "bot", Boolean: true}, {Name: "cost", Number: true}, {Name: "page"}}

func saved(t testing.TB, name, content string) Input {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Input{Name: path, Size: int64(len(content))}
}

func piped(content string) Input {
	return Input{Name: "pipe", Pipe: true, stdin: strings.NewReader(content)}
}

func gzipped(content string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return out.String()
}

// taken is what a stream would hold: the positions by reader, and each record.
type taken struct {
	positions map[string][]byte
	records   []event.Record
	now       int64
}

func (s *taken) take(in Input, o Options, source string) (m Match, err error) {
	if o.Fields == nil {
		o.Fields = fields
	}
	f, err := Open(context.Background(), in, o)
	if err != nil {
		return m, err
	}
	defer f.Close()
	known, _ := DecodePositions(s.positions)
	known = slices.DeleteFunc(known, func(p Position) bool { return !slices.Contains(f.Keys(), p.Reader[:KeySize]) })
	if m, err = f.Resume(known, source); err != nil {
		return m, err
	}
	for s.now += 60_000; ; {
		var c Chunk
		if err := f.Next(&c, func() int64 { return s.now }); errors.Is(err, io.EOF) {
			return m, nil
		} else if err != nil {
			return m, err
		}
		if s.positions == nil {
			s.positions = map[string][]byte{}
		}
		s.positions[m.Reader] = c.Position
		if s.records, err = c.AppendRecords(s.records); err != nil {
			return m, err
		}
	}
}

// format gives each record as NUMBER:EVENT, or NUMBER:fault.
func format(records []event.Record) string {
	var words []string
	for _, r := range records {
		if r.Fault != "" {
			r.Value = []byte("fault")
		}
		words = append(words, fmt.Sprintf("%d:%s", r.Offset, r.Value))
	}
	return strings.ReplaceAll(strings.Join(words, " "), `"`, "")
}

func TestFormats(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("page\tcost\r\n/é\t1\r\n")
	zstdWriter, _ := zstd.NewWriter(nil)
	line := Options{Fields: []rules.Input{{Name: "line"}}}
	for _, c := range []struct {
		name, content string
		options       Options
		want, err     string
	}{
		{name: "lines.jsonl", content: "\xef\xbb\xbf{\"a\":1}\r\n \r\n{\"a\":2}", want: "1:{a:1} 3:{a:2}"},
		{name: "cut.jsonl", content: "{\"a\":1}\n{\"a\"", want: "1:{a:1} 2:fault"},
		{name: "broken-first.jsonl", content: "{\"a\":\"x\n{\"a\":1}\n", want: "1:{a:x 2:{a:1}"},
		{name: "json-in.csv", content: "{\"a\":1}\n", want: "1:{a:1}"},
		{name: "array", content: "[\n {\"a\": 1},{\"a\":\n2}]\n", want: "1:{a:1} 2:{a:2}"},
		{name: "indented", content: "{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}\n", want: "1:{a:1} 2:{a:2}"},
		{name: "cut.json", content: `[{"a":1},{"a"`, want: "1:{a:1}", err: "cut short after item 1"},
		{name: "unclosed.json", content: `[{"a":1}`, want: "1:{a:1}", err: "cut short after item 1"},
		{name: "bad.json", content: `[{"a":1},{a}]`, want: "1:{a:1}", err: "item 2"},
		{name: "two.gz", content: gzipped("{\"a\":1}\n") + gzipped("{\"a\":2}\n"), want: "1:{a:1} 2:{a:2}"},
		{name: "x.zst", content: string(zstdWriter.EncodeAll([]byte("page\n/a\n"), nil)), want: "2:{page:/a}"},
		{name: "cut.gz", content: gzipped("{\"a\":1}\n{\"a\":2}\n")[:20], err: "gzip archive is truncated"},
		{name: "book", content: "a \"b\"\r\n\r\nc\td", options: line, want: `1:{line:a \b\} 3:{line:c\u0009d}`},
		{name: "book", content: "a\n", options: Options{Format: Text}, err: `gives only the field "line"`},
		{name: "sheet.csv", content: "PK\x03\x04", err: "spreadsheet"},
		{name: "long.jsonl", content: "{}\n" + strings.Repeat("x", MaxRecordSize+1) + "\n{}\n", want: "1:{} 2:fault 3:{}"},

		{name: "excel.csv", content: "\xef\xbb\xbfReport, May;;\r\n;;\r\nPAGE;Cost ;Bot\r\n/a;0,5;TRUE\r\n;;\r\n\r\n/b;1.234,5;\r\n",
			want: "4:{page:/a,cost:0.5,bot:true} 7:{page:/b,cost:1234.5}"},
		{name: "sep.csv", content: "sep=;\npage;x\n/a;1\n", want: "3:{page:/a,x:1}"},
		{name: "utf16.txt", content: utf16, want: "2:{page:/é,cost:1}"},
		{name: "mac.csv", content: "page,x\r/a,1\r/b,2\r", want: "2:{page:/a,x:1} 3:{page:/b,x:2}"},
		{name: "index.csv", content: ",page\n0,/a\n1,\n", want: "2:{page:/a} 3:{}"},
		{name: "null.csv", content: "page,x\nNA,1\n", options: Options{Cells: Cells{Null: []string{"NA"}}}, want: "2:{x:1}"},
		{name: "joined.csv", content: "page,x\n/a,1\n\xef\xbb\xbfpage,x\n/b,2\n", want: "2:{page:/a,x:1} 4:{page:/b,x:2}"},
		{name: "ragged.csv", content: "page,cost,x\n/a,1,\n/a\n/a,1,5,\n/b,2,\n", want: "2:{page:/a,cost:1} 3:fault 4:fault 5:{page:/b,cost:2}"},
		{name: "trailing.csv", content: "page,x\n/a,1,\n/b,2,\n", want: "2:{page:/a,x:1} 3:{page:/b,x:2}"},
		{name: "quotes.csv", content: "page,x\n\"a,\r\n\"\"b\",5\" disk\n\"c,1\n/d,2\n\"e\",3\n", want: `2:{page:a,\u000a\b,x:5\ disk} 4:fault 5:{page:/d,x:2} 6:{page:e,x:3}`},
		{name: "open.csv", content: "page,x\n/a,1\n\"b,2\n/c,3\n", want: "2:{page:/a,x:1}", err: "line 3: a quoted cell is never closed"},
		{name: "quotes.tsv", content: "page\tx\n\"Hi\" all\t1\n\"b\t2\n", want: `2:{page:\Hi\ all,x:1} 3:{page:\b,x:2}`},
		{name: "bare.csv", content: "/a,1\n", options: Options{Columns: []string{"page", "cost"}}, want: "1:{page:/a,cost:1}"},
		{name: "bare.csv", content: "/a,1\n/b,2\n", err: "give --columns"},
		{name: "twice.csv", content: "Page,PAGE\n/a,/b\n", err: `both named "page"`},
		{name: "latin.csv", content: "page\n/\xe9\n", err: "--encoding windows-1252"},
		{name: "latin.csv", content: "page\n/\xe9\n", options: Options{Encoding: "latin1"}, want: "2:{page:/é}"},

		{name: "total.csv", content: "page,cost\n/a,1\ntotal,1\nTotal,2\n", want: "2:{page:/a,cost:1} 3:{page:total,cost:1}"},
		{name: "grouped.csv", content: "cost\n\"1,234\"\n\"1,234.5\"\n", want: "2:{cost:1234} 3:{cost:1234.5}"},
		{name: "unsure.csv", content: "page,cost\n/a,\"1,234\"\n", err: "--decimal"},
		{name: "unsure.csv", content: "page;cost\n/a;1.234\n", err: "--decimal"},
		{name: "told.csv", content: "page;cost\n/a;1.234\n", options: Options{Cells: Cells{Decimal: "comma"}}, want: "2:{page:/a,cost:1234}"},
		{name: "shown.csv", content: "page;cost\n/a;1.234\n/a;0.125\n/a;0,5\n", err: `line 4, column "cost": "0,5" has a decimal comma`},
		{name: "shown.csv", content: "page;cost\n/a;1.234\n/a;0.125\n/a;0,5\n", options: Options{Cells: Cells{Decimal: "point"}}, want: "2:{page:/a,cost:1.234} 3:{page:/a,cost:0.125} 4:{page:/a,cost:0,5}"},
	} {
		var s taken
		_, err := s.take(saved(t, c.name, c.content), c.options, "")
		if got := format(s.records); got != c.want || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s:\n got %.300s, %v\nwant %s, %s", c.name, got, err, c.want, c.err)
		}
	}
}

func numbered(from, to int) string {
	var lines strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&lines, "{\"n\":%d}\n", n)
	}
	return lines.String()
}

func TestRecordsAreTakenOnce(t *testing.T) {
	const differs = -1
	type step struct {
		content, source string
		added           int
	}
	for name, steps := range map[string][]step{
		"copies":  {{numbered(0, 2), "", 2}, {gzipped(numbered(0, 2)), "", 0}, {"\xef\xbb\xbf{\"n\":0}\r\n\r\n{\"n\":1}", "", 0}, {`[{"n": 0}, {"n": 1}]`, "", 0}},
		"growth":  {{"{}\n{}", "", 2}, {"{}\n{}\n{}\n", "", 1}, {"{}\n{}\n{}\n{\"a", "", 1}, {"{}\n{}\n{}\n{\"a\"", "", 0}, {"{}\n{}\n{}\n{\"a\":1}\n{}\n", "", 2}},
		"csv":     {{"page,x\n/a,1\n/b", "", 2}, {"Title\nPage;X\n/a;1\n/b;2", "", 1}, {"page,x\n/a,1\n/b,23\n/c,4\n", "", 1}, {"page,x\n/z,1\n", "", 1}, {"page,y\n/z,1\n", "", differs}},
		"shorter": {{numbered(0, 300), "", 300}, {numbered(0, 1000), "", 700}, {numbered(0, 77), "", 0}, {numbered(0, 300), "", 0}, {numbered(0, 512), "", 0}, {numbered(0, 700), "", differs}},
		"differs": {{numbered(0, 999), "", 999}, {numbered(0, 1) + numbered(5, 6), "", differs}, {numbered(0, 998) + numbered(0, 9), "", differs},
			{numbered(0, 998) + numbered(0, 9), "b", 1007}, {numbered(0, 998) + numbered(0, 9), "b", 0}, {numbered(0, 998) + numbered(0, 10), "", 1}, {numbered(0, 1001), "", 2}},
		"sources": {{numbered(0, 2), "a", 2}, {numbered(0, 2), "", 0}, {numbered(0, 2), "b", 2}},
	} {
		for _, asPipe := range []bool{false, true} {
			var s taken
			for i, step := range steps {
				in, before := piped(step.content), len(s.records)
				if !asPipe {
					in = saved(t, fmt.Sprint(i), step.content)
				}
				_, err := s.take(in, Options{}, step.source)
				if added := len(s.records) - before; added != max(0, step.added) || errors.Is(err, ErrDiffers) != (step.added == differs) || step.added != differs && err != nil {
					t.Errorf("%s, step %d, pipe %v: added %d, %v; want %d", name, i, asPipe, added, err, step.added)
				}
			}
		}
	}
}

func TestAFileContinuesTheLongestPositionThatFits(t *testing.T) {
	var s taken
	for i, step := range []struct {
		content, source string
		skipped         int64
	}{{numbered(0, 2), "", 0}, {numbered(0, 4), "long", 0}, {numbered(0, 5), "", 4}, {numbered(0, 3) + numbered(8, 9), "", 2}} {
		if m, err := s.take(saved(t, "f", step.content), Options{}, step.source); err != nil || m.Skipped != step.skipped {
			t.Errorf("step %d skipped %d, %v; want %d", i, m.Skipped, err, step.skipped)
		}
	}
}

func TestReplayGivesWhatWasTaken(t *testing.T) {
	var s taken
	content := "page,x\n"
	for _, more := range []string{"NA,1\n\n/b\n", strings.Repeat("/c,2\n", 2*MaxChunkRecords), "/d"} {
		content += more
		if _, err := s.take(saved(t, "f.csv", content), Options{Cells: Cells{Null: []string{"NA"}}}, ""); err != nil {
			t.Fatal(err)
		}
	}
	known, _ := DecodePositions(s.positions)
	replay := func(content string) (records []event.Record, err error) {
		f, err := Open(t.Context(), saved(t, "g.gz", gzipped(content)), Options{Fields: fields})
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		err = f.Replay(known[0], func(c *Chunk) (err error) {
			kept := *c
			kept.Lines = bytes.Clone(c.Lines)
			records, err = kept.AppendRecords(records)
			return err
		})
		return records, err
	}
	got, err := replay(content + ",4\n/e,5\n")
	if err != nil || format(got) != format(s.records) || !slices.EqualFunc(got, s.records, func(a, b event.Record) bool { return a.Time == b.Time }) {
		t.Errorf("replayed %d records, %v; want the %d taken, at their times", len(got), err, len(s.records))
	}
	if _, err := replay(strings.Replace(content, "/c,2", "/c,3", 1)); err == nil {
		t.Error("a changed file was replayed")
	}
}

// Any bytes give an error or rising numbers, and the same bytes again give nothing.
func FuzzImport(f *testing.F) {
	for _, seed := range []string{"page,cost\n\"a\n\",1\n", "t\nPage;cost\r\na;1,5", "page\tx\n\"a\tb\n", `[{"a":1},2]`, "{\n \"a\":1}{}", "{}\n\n{", "\xff\xfep\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		var s taken
		_, _ = s.take(piped(content), Options{}, "")
		for i := 1; i < len(s.records); i++ {
			if s.records[i].Offset <= s.records[i-1].Offset {
				t.Fatalf("numbers do not rise: %s", format(s.records))
			}
		}
		before := len(s.records)
		if _, err := s.take(piped(content), Options{}, ""); len(s.records) != before || errors.Is(err, ErrDiffers) {
			t.Fatalf("again: %d records more, %v", len(s.records)-before, err)
		}
	})
}

// Whatever encoding/csv writes comes back, but for the spaces around unquoted cells.
func FuzzCells(f *testing.F) {
	f.Add("a,\"b\"\n", "\\\x01é")
	f.Fuzz(func(t *testing.T, a, b string) {
		a, b = "<"+strings.ToValidUTF8(a, "")+">", "<"+strings.ToValidUTF8(b, "")+">"
		if strings.ContainsAny(a+b, "\r\x00") {
			t.Skip()
		}
		var file strings.Builder
		_ = csv.NewWriter(&file).WriteAll([][]string{{"page", "bot"}, {a, b}})
		var s taken
		if _, err := s.take(piped(file.String()), Options{Format: CSV}, ""); err != nil || len(s.records) != 1 {
			t.Fatalf("got %s, %v", format(s.records), err)
		}
		var got struct{ Page, Bot string }
		if err := json.Unmarshal(s.records[0].Value, &got); err != nil || got.Page != a || got.Bot != b {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
