package engine_test

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"counterd/engine"
	"counterd/engine/enginetest"
)

// filling is a disk that is nearly full after so many looks at it.
type filling struct {
	vfs.FS
	looks atomic.Int32
}

func (d *filling) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.looks.Add(-1) < 0 {
		return vfs.DiskUsage{AvailBytes: 1 << 20}, nil
	}
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}

func TestUpgradeGoesOnAfterAPowerCutOrAFullDisk(t *testing.T) {
	enginetest.SkipIfShort(t)
	open := func(disk vfs.FS) (*engine.Engine, error) {
		return engine.Open("data", engine.Options{FS: disk, Memory: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	}
	disk, want := enginetest.NewDisk(), map[string]string{}
	e, err := open(disk)
	noError(t, err)
	noError(t, e.CreateTable(engine.TableSpec{Name: "rollup", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	var rows []string
	for i := range 14_000 {
		rows = append(rows, fmt.Sprintf("%s/%d\x01/x", []string{"total", "day/2026-12-01"}[i%2], i))
		want[rows[i]+" c:n"] = fmt.Sprint(1 + min(i/13_000, 1)*2)
	}
	e.WriteFormat1("rollup", rows, rows[13_000:], rows[13_000:])
	noError(t, e.Close())
	check := func(disk vfs.FS) {
		t.Helper()
		e, err := open(disk)
		noError(t, err)
		defer e.Close()
		if got := enginetest.Cells(t, e, "rollup"); !maps.Equal(got, want) || e.StoredKeys("rollup") > 0 {
			t.Fatalf("%d cells differ from the %d stored, and %d old keys are left", len(got), len(want), e.StoredKeys("rollup"))
		}
	}

	full := &filling{FS: disk.PowerCut(0)}
	full.looks.Store(2)
	if _, err := open(full); err == nil || !strings.Contains(err.Error(), "free some space") {
		t.Fatalf("a full disk gives %v", err)
	}
	check(full.FS)

	var mu sync.Mutex
	var cuts []vfs.FS
	e, err = open(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			cuts = append(cuts, disk.PowerCut(uint64(len(cuts))))
		}
		return nil
	})))
	noError(t, err)
	noError(t, e.Close())
	for i := 0; i < len(cuts); i += 1 + len(cuts)/20 {
		check(cuts[i])
	}
}
