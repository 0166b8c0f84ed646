package output

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

func TestFormats(t *testing.T) {
	for format, want := range map[Format]string{
		Table: "page            n\n=1+1            -3.5\n\\x1b[2J\\t\\xffé  7\n\"\"              -\n-12             true\n",
		CSV:   "page,n\n'=1+1,-3.5\n\x1b[2J\t\xffé,7\n,\n-12,true\n",
		JSON: `[
{"page":"=1+1","n":-3.5},
{"page":"\u001b[2J\t�é","n":7},
{"page":"","n":null},
{"page":"-12","n":true}
]
`,
	} {
		var out strings.Builder
		p := New(&out, format, "page", "n")
		for _, row := range [][]Cell{
			{Text("=1+1"), Number("-3.5")},
			{Text("\x1b[2J\t\xffé"), Int(7)},
			{Text(""), {}},
			{Text("-12"), Number("true")},
		} {
			if err := p.Row(row...); err != nil {
				t.Fatal(err)
			}
		}
		if err := p.Close(); err != nil || out.String() != want {
			t.Errorf("%s: %v\n got %q\nwant %q", format, err, out.String(), want)
		}
	}
}

func TestALongTableIsAlignedBlockByBlock(t *testing.T) {
	var got, want strings.Builder
	p, reference := New(&got, Table, "page", "n", "note"), tabwriter.NewWriter(&want, 0, 0, 2, ' ', 0)
	fmt.Fprintln(reference, "page\tn\tnote")
	for i := 2; i <= 2*tableBlock+5; i++ {
		page := strings.Repeat("é", 1+i%(3+i/4000))
		_ = p.Row(Text(page), Int(int64(i)), Text("x"))
		if fmt.Fprintf(reference, "%s\t%d\tx\n", page, i); i%tableBlock == 0 {
			_ = reference.Flush()
		}
	}
	if err := errors.Join(p.Close(), reference.Flush()); err != nil || got.String() != want.String() {
		t.Errorf("the %d bytes differ from tabwriter's %d: %v", got.Len(), want.Len(), err)
	}
}

func TestTime(t *testing.T) {
	for _, milli := range []int64{0, 7, -1, 1796119200120, 253402300800000, math.MaxInt64} {
		instant := time.UnixMilli(milli).In(time.FixedZone("", 3600))
		if got, want := Time(instant), Text(instant.UTC().Format("2006-01-02T15:04:05.000Z")); got != want {
			t.Errorf("%d: got %v, want %v", milli, got, want)
		}
	}
}
