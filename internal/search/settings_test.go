package search_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func (r remote) put(path, body string) {
	r.t.Helper()
	if status, reply := r.call("PUT", path, body); status != http.StatusOK {
		r.t.Fatalf("PUT %s gives %d: %v", path, status, reply)
	}
}

func inStepOrFailed(s *v1.IndexStatus) bool { return inStep(s) || s.Failures > 0 }

// settleWithoutFailures is settle for a story in which any failure would come back for ever.
func (w *world) settleWithoutFailures() *v1.IndexStatus {
	w.t.Helper()
	if s := w.await(inStepOrFailed); s.Failures > 0 {
		w.t.Fatalf("the status is %v", s)
	}
	return w.settle()
}

func TestClustersOwnFaultRefusesNoRow(t *testing.T) {
	w := newWorld(t)
	w.writeRows("r", 3, "old")
	w.start()
	w.settle()
	before := w.store.Cells("stu")

	w.put("/"+w.name+"/_settings", `{"index.default_pipeline":"missing"}`)
	w.writeRows("r", 5, "new")
	s := w.await(func(s *v1.IndexStatus) bool { return inStep(s) || s.Failures > 1 })
	if !strings.Contains(s.Error, "illegal_argument_exception") || s.Refused != 0 || s.Lag != 5 {
		t.Errorf("the status is %v", s)
	}
	w.must(w.differs(before))

	w.put("/"+w.name+"/_settings", `{"index.default_pipeline":null}`)
	w.settle()
}

func TestTermTooLongIsTheDocumentsFault(t *testing.T) {
	w := newWorld(t)
	w.put("/"+w.name, `{"mappings":{"properties":{"info.name":{"type":"keyword"}}}}`)
	w.write(putText("long", "info:name", strings.Repeat("x", 40_000)), putText("short", "info:name", "v"))
	w.start()
	s := w.await(inStepOrFailed)
	if len(s.RefusedRows) != 1 || !strings.Contains(s.RefusedRows[0].Reason, "immense term") {
		t.Errorf("the status is %v", s)
	}
	w.must(w.differs(map[string]string{"short info:name": "v"}))
}

func TestRefusedRowsBeyondTheListAreNotForgotten(t *testing.T) {
	w := newWorld(t)
	w.put("/"+w.name, `{"mappings":{"properties":{"info.name":{"type":"ip"}}}}`)
	w.writeRows("a", 3, "nowhere")
	w.writeRows("b", 100, "nowhere")
	w.start()
	w.await(inStep)

	w.writeRows("b", 100, "10.0.0.1")
	if s := w.await(inStep); len(s.RefusedRows) != 3 || s.RefusedRows[0].Row != "a00002" {
		t.Fatalf("with the listed rows mended, the status is %v", s)
	}
	w.writeRows("a", 3, "10.0.0.1")
	if s := w.settle(); len(s.RefusedRows) != 0 || s.Rebuilds != 2 {
		t.Errorf("with all rows mended, the status is %v", s)
	}
}

func TestRangeDeleteWithoutExpensiveQueries(t *testing.T) {
	w := newWorld(t)
	const setting = `{"transient":{"search.allow_expensive_queries":%s}}`
	w.put("/_cluster/settings", fmt.Sprintf(setting, "false"))
	defer w.put("/_cluster/settings", fmt.Sprintf(setting, "null"))
	w.writeRows("r", 20, "v")
	w.start()
	w.settle()

	// The second delete comes when the rebuild for the first has copied its rows.
	w.setFault(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if isBulk(r) && strings.Contains(string(body), `"r00015"`) {
			w.setFault(nil)
			w.write(removeRange("r00012", ""))
		}
		return false
	})
	w.write(removeRange("r00002", "r00008"), putText("r00005", "info:age", "back again"))
	if s := w.settleWithoutFailures(); s.Rebuilds != 3 || len(w.documents()) != 7 {
		t.Errorf("%d documents are left, and the status is %v", len(w.documents()), s)
	}
}

// One node holds no replica, so the proxy plays one that has yet to get any segment.
func TestPurgeAsksPrimariesOnlyUnderSegmentReplication(t *testing.T) {
	for _, replication := range []string{"SEGMENT", "DOCUMENT"} {
		w := newWorld(t)
		w.put("/"+w.name, fmt.Sprintf(`{"settings":{"index.replication.type":%q}}`, replication))
		w.setFault(func(reply http.ResponseWriter, r *http.Request, _ []byte) bool {
			switch primary := r.URL.Query().Get("preference") == "_primary"; {
			case replication == "DOCUMENT" && primary: // as Elasticsearch does
				reply.WriteHeader(http.StatusBadRequest)
			case replication == "SEGMENT" && !primary && strings.HasSuffix(r.URL.Path, "/_search"):
				fmt.Fprint(reply, `{"_shards":{"successful":1}}`)
			default:
				return false
			}
			return true
		})
		w.writeRows("r", 10, "v")
		w.start()
		w.settleWithoutFailures()
		w.write(removeRange("r00002", "r00008"))
		w.settleWithoutFailures()
		w.must(w.store.TruncateTable("stu", ""))
		w.settleWithoutFailures()
	}
}

func TestPurgeKeepsWithinTheResultWindow(t *testing.T) {
	w := newWorld(t)
	w.put("/"+w.name, `{"settings":{"index.max_result_window":4}}`)
	w.writeRows("r", 10, "v")
	w.start()
	w.await(inStepOrFailed)
	w.write(removeRange("r00001", ""))
	if s := w.await(inStepOrFailed); s.Failures > 0 || s.Rebuilds != 1 {
		t.Fatalf("the status is %v", s)
	}
	w.put("/"+w.name+"/_settings", `{"index.max_result_window":null}`) // for the test's own search
	w.settle()
}

func TestRefusedRowShowsInTheMetricsUntilItIsCorrected(t *testing.T) {
	w := newWorld(t)
	w.put("/"+w.name, `{"mappings":{"properties":{"info.addr":{"type":"ip"}}}}`)
	s := servertest.Start(t, fmt.Sprintf("tables: {stu: {families: [info]}}\nindexes: [{table: stu, url: %q, index: %s}]", w.url, w.name),
		func(o *server.Options) { o.IndexPace = pace })
	for i, addr := range []string{"nowhere", "10.0.0.1"} {
		cell := &v1.Cell{Column: "info:addr", Value: &v1.Cell_StringValue{StringValue: addr}}
		_, err := s.Tables.Put(t.Context(), &v1.PutRequest{Table: "stu", Row: "a", Cells: []*v1.Cell{cell}})
		w.must(err)
		w.eventually(func() error {
			status, err := s.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{})
			if w.must(err); !inStep(status.Indexes[0]) {
				return fmt.Errorf("the status is %v", status)
			}
			return nil
		})
		if want := fmt.Sprintf(`counterd_index_refused_rows{index=%q,table="stu",url=%q} %d`, w.name, w.url, 1-i); !strings.Contains(s.Page("/metrics"), want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
