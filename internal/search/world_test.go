package search_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/base/memory"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/internal/config"
	"counterd/internal/search"
)

// newCluster is replaced under the integration tag, where the same tests run against OpenSearch.
var newCluster = func(*testing.T) http.Handler { return &mock{indexes: map[string]*mockIndex{}} }

const pace = 2 * time.Millisecond

// remote is an index as a user sees it.
type remote struct {
	t       *testing.T
	cluster http.Handler
	name    string
}

// world is a store with the table stu, and an index of it behind a proxy that tests can break.
type world struct {
	remote
	store   *enginetest.Store
	service *search.Service
	budget  *memory.Budget
	url     string
	fault   atomic.Pointer[fault]
}

// fault may answer a request instead of the cluster.
type fault func(w http.ResponseWriter, r *http.Request, body []byte) (answered bool)

func newWorld(t *testing.T) *world {
	w := &world{remote: remote{t, newCluster(t), strings.ToLower(rand.Text())}, store: enginetest.Open(t), budget: memory.NewBudget(200 << 20)}
	proxy := httptest.NewServer(w)
	w.url = proxy.URL
	t.Cleanup(func() {
		proxy.Close()
		w.call("DELETE", "/"+w.name, "")
	})
	w.createTable()
	return w
}

func (w *world) createTable() {
	w.must(w.store.CreateTable(engine.TableSpec{Name: "stu", Families: []engine.Family{{Name: "info"}, {Name: "row"}, {Name: "_id"}, {Name: "brief", TTL: time.Second}}}))
}

func (w *world) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if f := w.fault.Load(); err != nil || f != nil && *f != nil && (*f)(reply, r, body) {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	w.cluster.ServeHTTP(reply, r)
}

func (w *world) setFault(f fault) { w.fault.Store(&f) }

func isBulk(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/_bulk") }

func outage(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}

func (r remote) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start runs the index on the world's store as it is now.
func (w *world) start() {
	w.apply(fmt.Sprintf("indexes: [{table: stu, url: %q, index: %s}]", w.url, w.name))
}

func (w *world) apply(file string) {
	w.t.Helper()
	c, err := config.Parse("counterd.yaml", []byte(file))
	w.must(err)
	setup, err := search.Load(c)
	w.must(err)
	if w.service == nil || w.service.Engine != w.store.Engine {
		w.service = &search.Service{Engine: w.store.Engine, Budget: w.budget, Log: slog.New(slog.DiscardHandler), Pace: pace}
		w.t.Cleanup(w.service.Close)
	}
	w.must(w.service.Apply(setup, w.store.Draft()))
}

func put(row, column string, value datum.Value) engine.Op {
	family, qualifier := engine.SplitColumn(column)
	return engine.Op{Kind: engine.OpPut, Table: "stu", Row: row, Family: family, Qualifier: qualifier, Value: value}
}

func putText(row, column, text string) engine.Op { return put(row, column, datum.StringValue(text)) }

func remove(kind engine.OpKind, row, column string) engine.Op {
	op := put(row, column, datum.Value{})
	op.Kind = kind
	return op
}

func removeRange(start, end string) engine.Op {
	return engine.Op{Kind: engine.OpDeleteRange, Table: "stu", Row: start, End: end}
}

func (w *world) write(ops ...engine.Op) {
	w.t.Helper()
	_, err := w.store.Commit(&engine.Batch{Writes: []engine.Write{{Ops: ops}}})
	w.must(err)
}

func (w *world) writeRows(prefix string, rows int, text string) {
	var ops []engine.Op
	for i := range rows {
		ops = append(ops, putText(fmt.Sprintf("%s%05d", prefix, i), "info:name", text))
	}
	w.write(ops...)
}

func (r remote) eventually(check func() error) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * pace) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatal(err)
		}
	}
}

func (w *world) await(wanted func(*v1.IndexStatus) bool) (status *v1.IndexStatus) {
	w.t.Helper()
	w.eventually(func() error {
		all, err := w.service.Status()
		w.must(err)
		if status = all[0]; !wanted(status) {
			return fmt.Errorf("the status stays at %v", status)
		}
		return nil
	})
	return status
}

func inStep(s *v1.IndexStatus) bool { return s.Lag == 0 && !s.Rebuilding && s.Error == "" }

func (w *world) awaitError(words string) *v1.IndexStatus {
	w.t.Helper()
	return w.await(func(s *v1.IndexStatus) bool { return strings.Contains(s.Error, words) })
}

// settle checks that the index equals the table as soon as the status says so.
func (w *world) settle() *v1.IndexStatus {
	w.t.Helper()
	status := w.await(inStep)
	w.must(w.differs(w.store.Cells("stu")))
	return status
}

func (r remote) call(method, path, body string) (int, object) {
	request, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	r.cluster.ServeHTTP(reply, request)
	return reply.Code, decode(reply.Body.Bytes())
}

func (r remote) addForeignDocument(id string) {
	r.call("POST", "/"+r.name+"/_bulk", `{"index":{"_id":"`+id+`","version":1,"version_type":"external"}}`+"\n"+`{"theirs":"yes"}`+"\n")
}

// search returns documents by id, without counterd's own fields.
func (r remote) search(query string) map[string]object {
	r.call("POST", "/"+r.name+"/_refresh", "")
	_, reply := r.call("POST", "/"+r.name+"/_search", `{"size":10000,"query":`+query+`}`)
	docs := map[string]object{}
	hits, _ := dig(reply, "hits", "hits").([]any)
	for _, hit := range hits {
		source := dig(hit, "_source").(object)
		delete(source, "counterd")
		docs[dig(hit, "_id").(string)] = source
	}
	return docs
}

func (r remote) documents() map[string]object { return r.search(`{"match_all":{}}`) }

func (r remote) wantDocument(id, want string) {
	r.t.Helper()
	got, _ := json.Marshal(r.documents()[id])
	if sorted, _ := json.Marshal(decode([]byte(want))); !bytes.Equal(got, sorted) {
		r.t.Fatalf("document %s is\n%s, want\n%s", id, got, sorted)
	}
}

// differs reads the documents back as the manual describes them, and compares them with cells.
func (r remote) differs(cells map[string]string) error {
	unescape := func(name string) string {
		name, _, _ = strings.Cut(name, "@")
		name, _ = url.PathUnescape(name) // a lone % gives ""
		return name
	}
	indexed := map[string]string{}
	for id, doc := range r.documents() {
		row, _ := doc["row"].(string)
		if encoded, binary := doc["rowBytes"].(string); binary {
			raw, _ := base64.StdEncoding.DecodeString(encoded)
			row = string(raw)
		}
		if len(doc) == 1 && row != "" {
			return fmt.Errorf("document %.80q is empty", id)
		}
		for family, columns := range doc {
			columns, _ := columns.(object)
			for qualifier, value := range columns {
				indexed[row+" "+unescape(family)+":"+unescape(qualifier)] = fmt.Sprint(value)
			}
		}
	}
	both := maps.Clone(cells)
	maps.Copy(both, indexed)
	for key := range both {
		got, has := indexed[key]
		if want, stored := cells[key]; got != want || has != stored {
			return fmt.Errorf("%.80q is %.80q (%v) in the index, but %.80q (%v) in the table", key, got, has, want, stored)
		}
	}
	return nil
}
