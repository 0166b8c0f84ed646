package engine_test

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"counterd/base/datum"
	"counterd/engine"
)

// stuckFiles holds up the files of one kind of Pebble's work.
type stuckFiles struct {
	vfs.FS
	work     string
	released chan struct{}
}

func (d *stuckFiles) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.Contains(string(category), d.work) {
		<-d.released
	}
	return d.FS.Create(name, category)
}

func TestReadsGoOnWhileWritesAreHeldBack(t *testing.T) {
	for _, work := range []string{"flush", "compaction"} {
		disk := &stuckFiles{vfs.NewMem(), work, make(chan struct{})}
		e, err := engine.Open("data", engine.Options{FS: disk, Memory: 5 << 20, Logger: slog.New(slog.DiscardHandler)})
		noError(t, err)
		noError(t, e.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}}}))
		var done atomic.Bool
		var writing sync.WaitGroup
		writing.Go(func() {
			for n := uint64(0); !done.Load(); n++ {
				large := engine.Op{Kind: engine.OpPut, Table: "hits", Row: "large", Family: "pv", Value: datum.BytesValue(noise(n, 30_000))}
				if _, err := e.Commit(&engine.Batch{Writes: []engine.Write{{Ops: []engine.Op{large, addOp("r", "pv:a", 1)}}}}); err != nil {
					t.Error(err)
					return
				}
			}
		})
		for deadline := time.Now().Add(time.Minute); !e.HoldsWritesBack(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("with no %s, writes are never held back", work)
			}
		}
		time.Sleep(50 * time.Millisecond) // for a writer to get as far as it can
		v, err := e.View()
		noError(t, err)
		v.Close()
		stats, err := e.Stats()
		if got := readCounters(t, e, "r", "pv:a", "pv:uncached"); err != nil || got[0] == 0 || stats.ReadAmplification > 40 {
			t.Errorf("with no %s, the counters are %v and a read looks in %d places: %v", work, got, stats.ReadAmplification, err)
		}
		done.Store(true)
		close(disk.released)
		writing.Wait()
		noError(t, e.Close())
	}
}
