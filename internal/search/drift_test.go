package search_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/engine"
)

func setFeed(on bool) func(*engine.TableSpec) error {
	return func(spec *engine.TableSpec) error { spec.Feed = on; return nil }
}

func rebuiltAfter(before *v1.IndexStatus) func(*v1.IndexStatus) bool {
	return func(s *v1.IndexStatus) bool { return s.Rebuilds > before.Rebuilds }
}

func TestIndexFollowsWhatNamesNoRow(t *testing.T) {
	w := newWorld(t)
	w.start()
	for name, change := range map[string]func(){
		"range":    func() { w.write(removeRange("r00002", "r00008"), putText("r00005", "info:age", "back again")) },
		"truncate": func() { w.must(w.store.TruncateTable("stu", "")) },
		"replace": func() {
			w.must(w.store.CreateTable(engine.TableSpec{Name: "next", Families: []engine.Family{{Name: "info"}, {Name: "brief", TTL: time.Second}}}))
			w.must(w.store.Switch(map[string]string{"stu": "next"}))
		},
		"drop": func() {
			w.must(w.store.DropTable("stu", ""))
			w.await(func(s *v1.IndexStatus) bool { return !s.Rebuilding && strings.Contains(s.Error, "no table") })
			w.must(w.differs(map[string]string{}))
			w.createTable()
		},
		"feed off": func() {
			w.service.Close()
			w.must(w.store.AlterTable("stu", setFeed(false)))
			w.write(remove(engine.OpDeleteRow, "r00001", ""), putText("unseen", "info:name", "v"))
			w.must(w.store.AlterTable("stu", setFeed(true)))
			w.start()
		},
		"feed off while running": func() {
			w.must(w.store.AlterTable("stu", setFeed(false)))
			w.write(remove(engine.OpDeleteRow, "r00001", ""))
		},
		"expiry": func() {
			w.write(putText("r00001", "brief:x", "v"), putText("only brief", "brief:x", "v"))
			w.settle()
			w.store.Advance(time.Minute)
			w.eventually(func() error { return w.differs(w.store.Cells("stu")) })
		},
	} {
		t.Log(name)
		w.writeRows("r", 10, name)
		w.settle()
		change()
		w.settle()
	}
}

func TestFallingOffTheFeedRebuildsAndSparesOthersDocuments(t *testing.T) {
	w := newWorld(t)
	w.writeRows("gone", 5200, "more than one purge finds")
	w.start()
	before := w.settle()
	w.addForeignDocument("theirs")
	w.setFault(outage)
	w.write(removeRange("", ""))
	w.writeRows("new", 10, "v")
	w.store.SetFeedSize(1) // only now, or the index could fall off twice
	w.await(func(s *v1.IndexStatus) bool { return s.Rebuilding && s.Error != "" })
	w.setFault(nil)
	if status := w.settle(); status.Rebuilds != before.Rebuilds+1 {
		t.Errorf("the status is %v", status)
	}
	w.wantDocument("theirs", `{"theirs":"yes"}`)
}

func TestDeletedIndexComesBackWithItsMapping(t *testing.T) {
	w := newWorld(t)
	w.writeRows("r", 10, "123")
	w.start()
	before := w.settle()
	w.call("DELETE", "/"+w.name, "") // while there is nothing to write
	w.await(rebuiltAfter(before))
	before = w.settle()

	var once atomic.Bool
	w.setFault(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if isBulk(r) && !once.Swap(true) {
			w.call("DELETE", "/"+w.name, "")
		}
		return false
	})
	w.write(putText("r00001", "info:name", "v"), remove(engine.OpDeleteRow, "r00002", ""))
	w.await(rebuiltAfter(before))
	status := w.settle()
	if _, info := w.call("GET", "/"+w.name, ""); dig(info, w.name, "mappings", "_meta", "counterd", "table") != "stu" || status.Refused != 0 {
		t.Errorf("the index is %v, and the status %v", info, status)
	}
}

func TestVersionsNeverGoBackWithTheStore(t *testing.T) {
	for _, restored := range []bool{true, false} { // otherwise the folder was copied back by hand
		w := newWorld(t)
		w.writeRows("r", 5, "in the backup")
		w.start()
		w.settle()
		backup := w.store.PowerCut(0)
		for range 3 {
			w.start()
			w.writeRows("r", 8, "lost")
			w.settle()
		}
		w.service.Close()
		w.store = backup
		if restored {
			w.must(backup.StartEpoch())
		}
		w.write(putText("r00000", "info:name", "after the restore"))
		w.start()
		w.settle()
	}
}

func TestRestoredServerTakesOverForGood(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.settle()
	second := &world{remote: w.remote, url: w.url, store: w.store.PowerCut(0), budget: w.budget}
	w.must(second.store.StartEpoch())
	second.writeRows("second", 3, "v")
	second.start()
	second.settle()
	w.writeRows("first", 3, "v")
	w.awaitError("taken the index over")
	second.settle()
}

func TestLateRequestCannotReviveADocument(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.settle()
	late := make(chan func(), 1)
	w.setFault(func(reply http.ResponseWriter, r *http.Request, body []byte) bool {
		if !isBulk(r) {
			return false
		}
		w.setFault(nil)
		late <- func() { w.call("POST", r.URL.Path, string(body)) }
		reply.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	w.write(putText("r", "info:name", "v"))
	arrive := <-late
	w.settle()
	w.call("PUT", "/"+w.name+"/_settings", `{"index.gc_deletes":"0s"}`)
	w.write(remove(engine.OpDeleteRow, "r", ""))
	w.settle()
	arrive()
	w.settle()
}

func TestOthersIndexesAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.addForeignDocument("theirs")
	w.write(putText("theirs", "info:name", "v"))
	w.start()
	w.awaitError("counterd did not make")
	w.wantDocument("theirs", `{"theirs":"yes"}`)
	w.call("DELETE", "/"+w.name, "")
	w.settle()

	stranger := newWorld(t)
	stranger.url, stranger.remote = w.url, w.remote
	stranger.start()
	stranger.awaitError("another counterd store")
	w.must(w.store.CreateTable(engine.TableSpec{Name: "other", Families: []engine.Family{{Name: "info"}}}))
	w.apply(fmt.Sprintf("indexes: [{table: other, url: %q, index: %s}]", w.url, w.name))
	w.awaitError(`holds table "stu"`)
	w.must(w.differs(w.store.Cells("stu")))
}

func TestIndexCanLeaveAndComeBack(t *testing.T) {
	w := newWorld(t)
	w.must(w.store.CreateTable(engine.TableSpec{Name: "own", Feed: true, Families: []engine.Family{{Name: "f"}}}))
	w.apply("tables: {own: {families: [f], feed: true}}")
	w.writeRows("r", 5, "v")
	w.start()
	w.settle()
	w.apply("")
	for name, want := range map[string]bool{"stu": false, "own": true} {
		if table, _ := w.store.Table(name); table.Feed != want {
			t.Errorf("the feed of %s is %v", name, table.Feed)
		}
	}
	w.must(w.differs(w.store.Cells("stu")))
	w.write(remove(engine.OpDeleteRow, "r00001", ""), putText("r00002", "info:name", "changed"))
	w.start()
	w.settle()
}

func TestInterruptedCopyGoesOn(t *testing.T) {
	w := newWorld(t)
	const rows = 600 // several pages
	w.writeRows("r", rows, strings.Repeat(" ", 16<<10))
	w.setFault(func(reply http.ResponseWriter, r *http.Request, body []byte) bool {
		return strings.Contains(string(body), `"r00599"`) && outage(reply, r, body)
	})
	w.start()
	w.awaitError("503")
	w.service.Close()
	w.store = w.store.PowerCut(0)
	w.write(remove(engine.OpDeleteRow, "r00001", ""))
	w.setFault(nil)
	w.start()
	if status := w.settle(); status.Rebuilds != 1 || status.Written != rows+1 {
		t.Errorf("the status is %v", status)
	}
}

func randomOp(rng *rand.Rand) engine.Op {
	row, column := fmt.Sprintf("r%02d", rng.IntN(60)), fmt.Sprint("info:c", rng.IntN(4))
	switch n := rng.IntN(100); {
	case n < 35:
		return putText(row, column, fmt.Sprint("v", rng.Int()))
	case n < 50:
		return put(row, column, datum.IntValue(rng.Int64()))
	case n < 70:
		return engine.Op{Table: "stu", Row: row, Family: "info", Qualifier: "n", Delta: rng.Int64N(100)}
	case n < 88:
		return remove(engine.OpDeleteCell, row, column)
	case n < 98:
		return remove(engine.OpDeleteRow, row, "")
	}
	return removeRange(row[:2], engine.PrefixEnd(row[:2]))
}

func TestRandomWritesThroughFaultsAndPowerCuts(t *testing.T) {
	w, rng := newWorld(t), rand.New(rand.NewPCG(7, 7))
	var calls atomic.Int64
	w.setFault(func(reply http.ResponseWriter, r *http.Request, body []byte) bool {
		switch calls.Add(1) % 29 {
		case 13: // the cluster acts, and its answer is lost
			w.call(r.Method, r.URL.RequestURI(), string(body))
			return outage(reply, r, body)
		case 0:
			return outage(reply, r, body)
		}
		return false
	})
	w.start()
	for step := range 600 {
		w.write(randomOp(rng), randomOp(rng))
		switch n := rng.IntN(200); {
		case n < 4:
			left := w.store.PowerCut(rng.Uint64())
			w.service.Close()
			w.store = left
			w.start()
		case n == 4:
			w.must(w.store.TruncateTable("stu", ""))
		case n < 40:
			time.Sleep(pace)
		}
		if step%100 == 99 {
			w.settle()
		}
	}
}
