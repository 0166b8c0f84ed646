package search_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/base/limits"
	"counterd/engine"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func TestDocumentIsTheWholeCurrentRow(t *testing.T) {
	w := newWorld(t)
	w.write(putText("old", "info:name", "before the index"))
	w.start()
	w.write(putText("001", "info:name", "zhangsan"))
	w.settle()
	w.write(engine.Op{Table: "stu", Row: "001", Family: "info", Qualifier: "visits", Delta: math.MaxInt64})
	w.settle()
	w.wantDocument("001", `{"row":"001","info":{"name":"zhangsan","visits":9223372036854775807}}`)
	w.write(remove(engine.OpDeleteCell, "001", "info:name"))
	w.settle()
	w.wantDocument("001", `{"row":"001","info":{"visits":9223372036854775807}}`)
	w.write(remove(engine.OpDeleteFamily, "001", "info"), remove(engine.OpDeleteRow, "never written", ""))
	if status := w.settle(); status.Rebuilds != 1 || status.Failures != 0 {
		t.Errorf("the status is %v", status)
	}
	w.wantDocument("001", "null")
}

func TestEachTypeHasItsField(t *testing.T) {
	w := newWorld(t)
	w.start()
	decimal := func(text string) datum.Value {
		v, err := datum.DecimalValue(text)
		w.must(err)
		return v
	}
	for i, c := range []struct {
		value        datum.Value
		field, holds string
	}{
		{datum.IntValue(7), "x", "7"},
		{datum.StringValue("123"), "x@text", `"123"`},
		{datum.DoubleValue(1.5), "x@double", "1.5"},
		{decimal("1.50"), "x@double", "1.50"},
		{decimal("+.5"), "x@double", "0.5"},
		{decimal("1e999"), "x@text", `"1e999"`},
		{datum.DoubleValue(math.NaN()), "x@text", `"NaN"`},
		{datum.BoolValue(true), "x@boolean", "true"},
		{datum.BytesValue([]byte{0, 255}), "x@base64", `"AP8="`},
		{datum.TimeValue(time.Unix(1796101200, 5)), "x@date", `"2026-12-01T05:00:00.000000005Z"`},
		{datum.StringValue(strings.Repeat("長", 20_000)), "x@text", `"` + strings.Repeat("長", 20_000) + `"`},
	} {
		if i == 3 {
			w.start() // the fields are read back from the mapping
		}
		w.write(put("r", "info:x", c.value))
		w.await(inStep)
		w.wantDocument("r", fmt.Sprintf(`{"row":"r","info":{%q:%s}}`, c.field, c.holds))
	}
	_, info := w.call("GET", "/"+w.name, "")
	for field, want := range map[string]string{"x": "long", "x@text": "text", "x@double": "double", "x@boolean": "boolean", "x@date": "date", "x@base64": "keyword"} {
		if got := dig(info, w.name, "mappings", "properties", "info", "properties", field, "type"); got != want {
			t.Errorf("%s is mapped as %v", field, got)
		}
	}
}

func TestAnyKeyAndColumnCanBeIndexed(t *testing.T) {
	w := newWorld(t)
	w.start()
	long := strings.Repeat("k", 600)
	rows := []string{"a/b \"c\"\n", "\xff\x00", "\xff\x01", "é", long + "1", long + "2", strings.Repeat("é", limits.MaxRowSize/2), "sha256:00", "007", "7"}
	for _, row := range rows {
		for _, column := range []string{"info:clicks", "info:clicks.us", "info:.", "info:", "info: ", "info:%", "info:a@b", "info:\xff\"\\", "info:名", "row:x", "_id:x"} {
			w.write(putText(row, column, "v"))
		}
	}
	w.settle()
	if docs := w.documents(); len(docs) != len(rows) || dig(docs["é"], "info", "clicks%2Eus") != "v" {
		t.Errorf("there are %d documents, and one is %v", len(docs), docs["é"])
	}
	for _, op := range []engine.Op{removeRange(long+"1", long+"2"), removeRange("\xff\x01", ""), removeRange("", "7"), removeRange("z", "a"), remove(engine.OpDeleteRow, "\xff\x00", "")} {
		w.write(op)
		w.settle()
	}
}

func TestColumnsPastTheFieldLimitAreKept(t *testing.T) {
	w := newWorld(t)
	w.start()
	var ops []engine.Op
	for i := range 1200 {
		ops = append(ops, put("wide", fmt.Sprintf("info:n%04d", i), datum.IntValue(int64(i))))
	}
	w.write(ops...)
	w.settle()
	w.start()
	w.write(putText("late", "row:name", "lisi"))
	if status := w.settle(); !status.FieldsFull || status.Refused != 0 || status.Failures != 0 {
		t.Errorf("the status is %v", status)
	}
	if found := w.search(`{"term":{"counterd.overflow":"info.n1199=1199"}}`); found["wide"] == nil {
		t.Error("the last column cannot be searched")
	}
}

func TestRowOverTheLimitIsRefusedAlone(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.write(putText("b", "info:name", "small"))
	w.settle()
	large := strings.Repeat(" ", 6<<20)
	w.write(putText("a", "info:name", "v"), putText("b", "info:1", large), putText("b", "info:2", large), putText("b", "info:3", large), putText("c", "info:name", "v"))
	status := w.await(inStep)
	if len(status.RefusedRows) != 1 || !strings.Contains(status.RefusedRows[0].Reason, "16 MiB") {
		t.Errorf("the status is %v", status)
	}
	w.must(w.differs(map[string]string{"a info:name": "v", "c info:name": "v"}))
	w.write(removeRange("b", "c"))
	if status := w.settle(); len(status.RefusedRows) != 0 {
		t.Errorf("a deleted row is still listed: %v", status)
	}
}

func TestRollupDocuments(t *testing.T) {
	w := newWorld(t)
	file := func(counters string) string {
		return fmt.Sprintf(`
streams: {ads: {time: {field: time}}}
rollups:
  campaigns:
    stream: ads
    by: [campaign, geo.country]
    every: [day, total]
    zone: America/New_York
    keep: {day: 30d}
    counters: {events: {}, clicks: {where: {type: click}}, spend: {sum: cost}, reach: {unique: user}%s}
indexes: [{table: campaigns, url: %q, index: %s}]`, counters, w.url, w.name)
	}
	s := servertest.Start(t, file(""), func(o *server.Options) {
		o.IndexPace = pace
		o.TuneEngine = w.store.Tune
	})
	settle := func(documents int) {
		t.Helper()
		w.eventually(func() error {
			status, err := s.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{})
			w.must(err)
			if n := len(w.documents()); !inStep(status.Indexes[0]) || n != documents {
				return fmt.Errorf("there are %d documents, and the status is %v", n, status)
			}
			return nil
		})
	}
	_, err := s.Counters.Track(t.Context(), &v1.TrackRequest{Stream: "ads", Events: []string{
		`{"time":"2026-12-01T12:00:00Z","campaign":"c/13","geo":{"country":"US"},"type":"click","cost":0.1,"user":"a"}`,
		`{"time":"2026-12-01T13:00:00Z","campaign":"c/13","geo":{"country":"US"},"cost":0.2,"user":"a"}`,
		`{"time":"2026-12-09T13:00:00Z","campaign":7}`,
	}})
	w.must(err)
	settle(4)
	w.wantDocument("total/7/%", `{"row":"total/7/%","every":"total","group":{"campaign":"7"},"values":{"events":1,"clicks":0,"spend":0,"reach":0}}`)

	w.must(s.Reload(file(", ctr: {ratio: [clicks, events]}")))
	settle(4)
	const day = "day/2026-12-01/c%2F13/US"
	w.wantDocument(day, `{"row":"`+day+`","every":"day","time":"2026-12-01T00:00:00-05:00","group":{"campaign":"c/13","geo%2Ecountry":"US"},
		"values":{"events":2,"clicks":1,"spend":0.3,"reach":1,"ctr":0.5}}`)

	w.store.Advance(25 * 24 * time.Hour)
	s.Restart()
	settle(3)
	w.wantDocument(day, "null")
}
