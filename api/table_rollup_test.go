package api_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/engine/enginetest"
	"counterd/internal/client"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func TestRollupsAsTables(t *testing.T) {
	const stream = "streams: {s: {}}\n"
	const rollup = "rollups: {r: {stream: s, every: [day, total], keep: {day: 2d}, counters: {n: {}, cost: {sum: c}, users: {unique: u}}}}"
	clocks := enginetest.Running()
	s := servertest.Start(t, stream+rollup, func(o *server.Options) { o.TuneEngine = clocks.Tune })
	if _, err := s.Counters.Track(t.Context(), &v1.TrackRequest{Stream: "s", Events: []string{`{"c":1.5,"u":1}`, `{"c":2,"u":1}`}}); err != nil {
		t.Fatal(err)
	}
	requireCells := func(sizes ...string) {
		t.Helper()
		var got, want []string
		for _, size := range sizes {
			want = append(want, size+" c:cost decimal 3.5", size+" c:n int 2", size+" c:users unique 1")
		}
		_, err := s.Scan(t.Context(), &v1.ScanRequest{Table: "r"}, func(row *v1.Row) error {
			size, _, _ := strings.Cut(row.Row, "/")
			for _, cell := range row.Cells {
				kind, text := client.CellText(cell)
				got = append(got, fmt.Sprint(size, " ", cell.Column, " ", kind, " ", text))
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
	requireReply := func(method, body, want string) {
		t.Helper()
		if got := callTables(t, s, method, body); !strings.Contains(got, want) {
			t.Errorf("%s %s gave %s, want %s", method, body, got, want)
		}
	}
	requireCells("day", "total")
	clocks.Advance(4 * 24 * time.Hour)
	exported, err := s.Files.ExportRollup(t.Context(), &v1.ExportRollupRequest{Query: &v1.QueryRequest{Rollup: "r"}, Scan: &v1.ScanRequest{}})
	if err != nil || !exported.Receive() || len(exported.Msg().Rows) != 1 {
		t.Fatalf("an export of a bucket that has expired and a total gives %v, %v", exported.Msg(), cmp.Or(err, exported.Err()))
	}
	exported.Close()
	requireCells("total")

	requireReply("ListTables", `{}`, `{"tables":[{"name":"r","families":[{"name":"c","ttlSeconds":"0"}],"changeFeed":false,"disabled":false,"rollup":true}]}`)
	requireReply("Get", `{"table":"r","row":"totl"}`, "invalid_argument")
	requireReply("Count", `{"table":"r","startRow":"totl","stopRow":"totl\u0000"}`, `{"rows":"0"}`)
	requireReply("Put", `{"table":"r","row":"total","cells":[{"column":"c:n","intValue":1}]}`, "written only by stream")
	requireReply("Delete", `{"table":"r","prefix":"t"}`, "written only by stream")
	requireReply("TruncateTable", `{"table":"r"}`, "written only by stream")
	requireReply("AlterTable", `{"table":"r","setFamilies":[{"name":"c","ttlSeconds":1}]}`, "family cannot change")
	requireReply("AlterTable", `{"table":"r","disabled":true}`, "still in the config")
	requireReply("DropTable", `{"table":"r"}`, "still in the config")
	requireCells("total")

	if err := s.Reload(stream); err != nil {
		t.Fatal(err)
	}
	requireReply("AlterTable", `{"table":"r","disabled":true}`, `"disabled":true`)
	s.Restart()
	requireReply("DescribeTable", `{"table":"r"}`, `"disabled":true`)
	if err := s.Reload(stream + strings.Replace(rollup, "every:", "by: [u], every:", 1)); err == nil || !strings.Contains(err.Error(), "two meanings") {
		t.Errorf("coming back with another meaning gives %v", err)
	}
	requireReply("DescribeTable", `{"table":"r"}`, `"disabled":true`)
	if err := s.Reload(stream + rollup); err != nil {
		t.Fatal(err)
	}
	requireCells("total")

	if err := s.Reload(stream); err != nil {
		t.Fatal(err)
	}
	requireReply("DropTable", `{"table":"r"}`, "{}")
	requireReply("ListTables", `{}`, `{"tables":[]}`)
}
