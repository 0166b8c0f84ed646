package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/limits"
	"counterd/engine"
	"counterd/internal/server/servertest"
)

const plainTable = "tables: {t: {families: [f, g]}}"

// callTables posts JSON, and returns the reply without white space between tokens.
func callTables(t *testing.T, s *servertest.Server, method, body string) string {
	t.Helper()
	reply, err := http.Post(s.URL+"/counterd.v1.TableService/"+method, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		t.Fatal(err)
	}
	return compact.String()
}

func TestTypedValuesReadBackAsWritten(t *testing.T) {
	s := servertest.Start(t, "")
	got := callTables(t, s, "CreateTable", `{"table":"hits","families":[{"name":"uv","ttlSeconds":60},{"name":"pv"}]}`)
	want := `{"table":{"name":"hits","families":[{"name":"pv","ttlSeconds":"0"},{"name":"uv","ttlSeconds":"60"}],"changeFeed":false,"disabled":false,"rollup":false}}`
	if got != want {
		t.Errorf("got %s", got)
	}
	var cells []string
	for i, value := range []string{
		`"intValue":"-9223372036854775808"`, `"intValue":"0"`, `"stringValue":"é\n"`, `"stringValue":""`, `"bytesValue":"AP8="`,
		`"bytesValue":""`, `"doubleValue":0.1`, `"doubleValue":"NaN"`, `"boolValue":false`, `"decimalValue":"1.50"`,
		`"timeValue":"1969-07-20T20:17:40.000000001Z"`,
	} {
		cells = append(cells, fmt.Sprintf(`{"column":"pv:%02d","timestamp":"%d",%s}`, i, i+1, value))
	}
	cells = append(cells, `{"column":"","columnBytes":"cHY6/w==","timestamp":"1","intValue":"1"}`)
	want = `{"cells":[` + strings.Join(cells, ",") + `]}`
	callTables(t, s, "Put", `{"table":"hits","rowBytes":"/wA=",`+want[1:])
	s.Restart()
	if got := callTables(t, s, "Get", `{"table":"hits","rowBytes":"/wA="}`); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestBadTableRequestsNameTheCauseAndChangeNothing(t *testing.T) {
	s := servertest.Start(t, plainTable)
	put := func(row, column, value string) string {
		return fmt.Sprintf(`{"table":"t","row":%q,"cells":[{"column":"f:ok","intValue":1},{"column":%q,%s}]}`, row, column, value)
	}
	count := func(filter string) string { return `{"table":"t","filter":` + filter + `}` }
	long := strings.Repeat
	for _, c := range []struct{ method, body, code, message string }{
		{"CreateTable", `{"table":"t","families":[{"name":"f"}]}`, "already_exists", "already exists"},
		{"CreateTable", `{"table":"a/b","families":[{"name":"f"}]}`, "invalid_argument", "[namespace:]name"},
		{"CreateTable", `{"table":"u"}`, "invalid_argument", "families"},
		{"CreateTable", `{"table":"u","families":[{"name":"f","ttlSeconds":"9223372036854775807"}]}`, "invalid_argument", "up to 3153600000 seconds"},
		{"AlterTable", `{"table":"t","dropFamilies":["f","g"]}`, "invalid_argument", "families"},
		{"AlterTable", `{"table":"t","dropFamilies":["f","x"]}`, "invalid_argument", "its families are f, g"},
		{"AlterTable", `{"table":"t","dropFamilies":["f"],"setFamilies":[{"name":"f"}]}`, "invalid_argument", "both set and dropped"},
		{"DropTable", `{"table":"u"}`, "not_found", "no table"},
		{"Put", put("r", "x:q", `"intValue":1`), "invalid_argument", "its families are f, g"},
		{"Put", put("", "f:q", `"intValue":1`), "invalid_argument", "row is empty"},
		{"Put", put("r", "f:q", `"timestamp":1`), "invalid_argument", "set one of intValue"},
		{"Put", put("r", "f:q", `"timestamp":-1,"intValue":1`), "invalid_argument", "negative"},
		{"Put", put("r", "f:q", `"decimalValue":"1,5"`), "invalid_argument", "not a decimal"},
		{"Put", put(long("r", limits.MaxRowSize+1), "f:q", `"intValue":1`), "resource_exhausted", "limit of 32767"},
		{"Put", put("r", "f:"+long("q", limits.MaxQualifierSize+1), `"intValue":1`), "resource_exhausted", "limit of 8192"},
		{"Put", put("r", "f:q", `"stringValue":"`+long("v", limits.MaxValueSize+1)+`"`), "resource_exhausted", "limit of 10485760"},
		{"Delete", `{"table":"t"}`, "invalid_argument", "either row or prefix"},
		{"Delete", `{"table":"t","prefix":"p","columns":["f"]}`, "invalid_argument", "whole rows"},
		{"Batch", `{"operations":[{"put":` + put("r", "f:q", `"intValue":1`) + `},{}]}`, "invalid_argument", "operations[1]: set one of"},
		{"Batch", `{"operations":[{"delete":{"table":"t","row":"r","requestId":"x"}}]}`, "invalid_argument", "on the batch"},
		{"Batch", `{"operations":[{"delete":{"table":"t","row":"r","columns":[` + long(`"f",`, engine.MaxOps) + `"f"]}}]}`, "resource_exhausted", "at most 100000"},
		{"Get", `{"table":"t"}`, "invalid_argument", "row is empty"},
		{"Get", `{"table":"t","row":"r","columns":["x"]}`, "invalid_argument", "its families are f, g"},
		{"Count", `{"table":"t","startRow":"a","startRowBytes":"AA=="}`, "invalid_argument", "not both"},
		{"Count", `{"table":"t","timeRange":{"min":2,"max":1}}`, "invalid_argument", "before it starts"},
		{"Count", count(`{"row":{}}`), "invalid_argument", "needs one of text"},
		{"Count", count(`{"row":{"regex":"("}}`), "invalid_argument", "missing closing )"},
		{"Count", count(`{"row":{"number":"1"}}`), "invalid_argument", "only a value"},
		{"Count", count(`{"value":{"number":"1e99999"}}`), "invalid_argument", "not a decimal"},
		{"Count", count(`{"value":{"op":"OPERATOR_LESS","substring":"a"}}`), "invalid_argument", "equal or not equal"},
		{"Count", count(`{"column":{"column":"x:q","value":{"text":"a"}}}`), "invalid_argument", "its families are f, g"},
		{"Count", count(long(`{"all":[`, 40) + long("]}", 40)), "resource_exhausted", "nested 32 deep"},
		{"Count", count(`{"any":[` + long("{},", 10_000) + `{}]}`), "resource_exhausted", "10000 parts"},
	} {
		if got := callTables(t, s, c.method, c.body); !strings.Contains(got, `"code":"`+c.code) || !strings.Contains(got, c.message) {
			t.Errorf("%s %.200s\n got %.300s\nwant %s: %s", c.method, c.body, got, c.code, c.message)
		}
	}
	if got := callTables(t, s, "Count", `{"table":"t","columns":["f","g"]}`); got != `{"rows":"0"}` {
		t.Errorf("afterwards Count gives %s", got)
	}
}

// Every increment adds to two columns of a row, and every put or delete resets
// both. A reset that cut into an increment would leave them apart, or bring
// back a count from before it.
func TestPutAndDeleteBesideConcurrentIncrements(t *testing.T) {
	s := servertest.Start(t, plainTable)
	ctx := t.Context()
	var started, finished atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop.Store(true)
	for range 8 {
		writers.Go(func() {
			for !stop.Load() {
				started.Add(1)
				reply, err := s.Counters.Increment(ctx, &v1.IncrementRequest{Table: "t", Row: "row", Columns: map[string]int64{"f:a": 1, "f:b": 2}})
				finished.Add(1)
				if values := reply.GetValues(); err != nil || values["f:b"] != 2*values["f:a"] {
					t.Errorf("an increment gave %v, %v", values, err)
					return
				}
			}
		})
	}
	deletes := []*v1.DeleteRequest{
		{Table: "t", Row: "row", Columns: []string{"f:a", "f:b"}}, {Table: "t", Row: "row", Columns: []string{"f"}},
		{Table: "t", Row: "row"}, {Table: "t", Prefix: "r"},
	}
	for i := range int64(80) {
		var base int64
		var err error
		before := finished.Load()
		if i%2 == 0 {
			base = 1_000_000 * (i + 1)
			_, err = s.Tables.Put(ctx, &v1.PutRequest{Table: "t", Row: "row", Cells: []*v1.Cell{
				{Column: "f:a", Value: &v1.Cell_IntValue{IntValue: base}}, {Column: "f:b", Value: &v1.Cell_IntValue{IntValue: 2 * base}},
			}})
		} else {
			_, err = s.Tables.Delete(ctx, deletes[i/2%4])
		}
		if err != nil {
			t.Fatal(err)
		}
		notCounted := started.Load()
		if _, err := s.Counters.Increment(ctx, &v1.IncrementRequest{Table: "t", Row: "row", Columns: map[string]int64{"f:a": 1, "f:b": 2}}); err != nil {
			t.Fatal(err)
		}
		least := base + 1 + max(0, finished.Load()-notCounted)
		row, err := s.Tables.Get(ctx, &v1.GetRequest{Table: "t", Row: "row"})
		most := base + 1 + started.Load() - before
		if len(row.GetCells()) != 2 {
			t.Fatalf("step %d: got %v, %v", i, row, err)
		}
		if a, b := row.Cells[0].GetIntValue(), row.Cells[1].GetIntValue(); a < least || a > most || b != 2*a {
			t.Fatalf("step %d: got %d and %d, want from %d to %d, and twice that", i, a, b, least, most)
		}
	}
}

func TestPutIsSafeToRetry(t *testing.T) {
	s := servertest.Start(t, plainTable)
	put := &v1.PutRequest{Table: "t", Row: "r", RequestId: "once", Cells: []*v1.Cell{{Column: "f:n", Value: &v1.Cell_IntValue{IntValue: 10}}}}
	for want := int64(11); want <= 12; want++ {
		if _, err := s.Tables.Put(t.Context(), put); err != nil {
			t.Fatal(err)
		}
		reply, err := s.Counters.Increment(t.Context(), &v1.IncrementRequest{Table: "t", Row: "r", Column: "f:n", Delta: 1})
		if reply.GetValue() != want {
			t.Fatalf("got %v, %v; want %d", reply, err, want)
		}
	}
	put.Row = "other"
	if _, err := s.Tables.Put(t.Context(), put); err == nil || connect.CodeOf(err) == connect.CodeInternal {
		t.Errorf("the same id with another body gave %v", err)
	}
}
