package search_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"counterd/base/memory"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/internal/config"
	"counterd/internal/search"
)

// BenchmarkSync times counterd's own part of a sync, against a cluster that drops the documents.
func BenchmarkSync(b *testing.B) {
	const rows, batch = 100_000, 1000
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	rest := &mock{indexes: map[string]*mockIndex{}}
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isBulk(r) {
			rest.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, `{"errors":false}`)
	}))
	defer cluster.Close()
	store := enginetest.Open(b)
	store.SetFeedSize(1 << 30)
	must(store.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "c"}}}))
	c, err := config.Parse("counterd.yaml", fmt.Appendf(nil, "indexes: [{table: hits, url: %q, index: hits}]", cluster.URL))
	must(err)
	setup, err := search.Load(c)
	must(err)
	service := &search.Service{Engine: store.Engine, Budget: memory.NewBudget(200 << 20), Log: slog.New(slog.DiscardHandler)}
	sync := func() {
		must(service.Apply(setup, store.Draft()))
		defer service.Close()
		for ; ; time.Sleep(5 * pace) {
			status, err := service.Status()
			if must(err); inStep(status[0]) {
				return
			}
		}
	}
	sync()
	for b.Loop() {
		b.StopTimer()
		for first := 0; first < rows; first += batch {
			var ops []engine.Op
			for i := first; i < first+batch; i++ {
				for _, column := range []string{"clicks", "users", "views"} {
					ops = append(ops, engine.Op{Table: "hits", Row: fmt.Sprintf("/p/%08d", i), Family: "c", Qualifier: column, Delta: int64(i)})
				}
			}
			_, err := store.Commit(&engine.Batch{Async: true, Writes: []engine.Write{{Ops: ops}}})
			must(err)
		}
		b.StartTimer()
		sync()
	}
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "documents/s")
}
