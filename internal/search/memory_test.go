package search_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/base/limits"
	"counterd/base/memory"
	"counterd/engine"
)

func (w *world) awaitReleased() {
	w.eventually(func() error {
		if used := w.budget.Used(); used != 0 {
			return fmt.Errorf("the idle index holds %d bytes", used)
		}
		return nil
	})
}

func TestStalledIndexesAreChargedAndLeaveMostOfTheBudget(t *testing.T) {
	const indexes = 8
	w := newWorld(t)
	w.budget = memory.NewBudget(8 << 20)
	w.writeRows("r", 1000, strings.Repeat("x", 1000))
	var requests, sent atomic.Int64
	w.setFault(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if isBulk(r) {
			sent.Add(int64(len(body)))
			requests.Add(1)
			<-r.Context().Done()
		}
		return isBulk(r)
	})
	file := "indexes:\n"
	for i := range indexes {
		name := fmt.Sprintf("%s-%d", w.name, i)
		file += fmt.Sprintf("- {table: stu, url: %q, index: %s}\n", w.url, name)
		t.Cleanup(func() { w.call("DELETE", "/"+name, "") })
	}
	w.apply(file)
	w.eventually(func() error {
		if n := requests.Load(); n < 2*indexes {
			return fmt.Errorf("%d requests", n)
		}
		return nil
	})
	if used := w.budget.Used(); used < sent.Load() || used > w.budget.Largest()/3 {
		t.Errorf("%d bytes are on their way, and %d are charged", sent.Load(), used)
	}
	w.service.Close()
	w.awaitReleased()
}

// The budget is that of the smallest --memory.
func TestTheLargestCellFitsTheSmallestBudget(t *testing.T) {
	w := newWorld(t)
	w.budget = memory.NewBudget(34 << 20)
	w.write(putText("a", "info:name", "Ada"), put("b", "info:photo", datum.BytesValue(make([]byte, limits.MaxValueSize))))
	w.start()
	if status := w.await(inStep); status.Written != 2 || status.Refused != 0 {
		t.Fatal(status)
	}
	w.awaitReleased()
}

func TestLargeRowsWaitForMemoryOrAreRefused(t *testing.T) {
	w := newWorld(t)
	w.budget = memory.NewBudget(4 << 20)
	call := w.budget.Reserve()
	var wide []engine.Op
	for i := range 200 {
		wide = append(wide, putText("wide", fmt.Sprint("info:", i), strings.Repeat("w", 4000)))
	}
	// First in a copy of the table, and then from the feed.
	for round := range 2 {
		w.must(call.Grow(t.Context(), w.budget.Largest()))
		w.write(slices.Concat(wide, []engine.Op{
			putText("a", "info:name", "Ada"), putText("z", "info:name", fmt.Sprint(round)),
			putText("large", "info:text", strings.Repeat("é\n\x01\"", 50_000+round)),
			putText("too large", "info:text", strings.Repeat("\x01", 1<<20)),
		})...)
		if round == 0 {
			w.start()
		}
		w.await(func(*v1.IndexStatus) bool { return w.budget.Contended() })
		call.Release()
		status := w.await(inStep)
		if len(status.RefusedRows) != 1 || !strings.Contains(status.RefusedRows[0].Reason, "--memory") {
			t.Fatal(status)
		}
		cells := w.store.Cells("stu")
		delete(cells, "too large info:text")
		w.must(w.differs(cells))
		w.awaitReleased()
	}
}
