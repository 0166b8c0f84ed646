// Package enginetest runs a real engine in memory, with a clock that tests set
// and power that they can cut.
package enginetest

import (
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"counterd/base/block"
	"counterd/base/clock"
	"counterd/engine"
)

// T is what testing.T and rapid.T have in common.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Store is an engine and the machine under it.
type Store struct {
	*engine.Engine
	// Horizon, if set, is the engine's option of that name.
	Horizon atomic.Pointer[func(table string) int64]
	t       T
	disk    *Disk
	*Clocks
}

// Start is what the clock shows at first.
var Start = time.Date(2026, 12, 10, 12, 0, 0, 0, time.UTC)

// Disk is a file system in memory whose power can be cut.
type Disk struct {
	*vfs.MemFS
	low atomic.Bool
	// cutting keeps a cut out of ReuseForWrite, which takes the MemFS's read lock twice and would deadlock.
	cutting sync.Mutex
}

// NewDisk returns an empty one.
func NewDisk() *Disk { return &Disk{MemFS: vfs.NewCrashableMem()} }

// PowerCut returns what one at this instant would leave: all that was synced, and by the seed none or some of the rest.
func (d *Disk) PowerCut(seed uint64) *Disk {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return &Disk{MemFS: d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(seed%2) * 50, RNG: rand.New(rand.NewPCG(seed, 0))})}
}

// ReuseForWrite implements [vfs.FS].
func (d *Disk) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return d.MemFS.ReuseForWrite(from, to, category)
}

// GetDiskUsage implements [vfs.FS].
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.low.Load() {
		return vfs.DiskUsage{AvailBytes: 1 << 20}, nil
	}
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}

// Open returns an empty store, which is closed when the test ends.
func Open(t T) *Store {
	s := &Store{t: t, disk: NewDisk(), Clocks: StoppedAt(Start)}
	return s.open()
}

func (s *Store) open() *Store {
	s.t.Helper()
	e, err := engine.Open("data", engine.Options{FS: s.disk, Memory: 20 << 20, Logger: slog.New(slog.DiscardHandler),
		Machine: s.Machine(), Horizon: func(table string) int64 {
			if horizon := s.Horizon.Load(); horizon != nil {
				return (*horizon)(table)
			}
			return clock.Forever
		}})
	if err != nil {
		s.t.Fatalf("open: %v", err)
	}
	s.Engine = e
	s.t.Cleanup(func() {
		if err := e.Close(); err != nil && !errors.Is(err, engine.ErrClosed) {
			s.t.Fatalf("close: %v", err)
		}
	})
	return s
}

// SetDiskLow returns once the engine has noticed that disk space is low, or is back.
func (s *Store) SetDiskLow(low bool) {
	for s.disk.low.Store(low); (s.Writable() != nil) != low; {
		time.Sleep(5 * time.Millisecond)
	}
}

// Restart closes the engine and opens it again.
func (s *Store) Restart() {
	s.t.Helper()
	if err := s.Close(); err != nil {
		s.t.Fatalf("close: %v", err)
	}
	s.open()
}

// PowerCut opens what [Disk.PowerCut] leaves. The original runs on.
func (s *Store) PowerCut(seed uint64) *Store {
	return (&Store{t: s.t, disk: s.disk.PowerCut(seed), Clocks: s.Clocks}).open()
}

// Cells returns a table's cells as text, by "row family:qualifier".
func (s *Store) Cells(table string) map[string]string { return Cells(s.t, s.Engine, table) }

// Cells is [Store.Cells] for any engine.
func Cells(test T, e *engine.Engine, table string) map[string]string {
	test.Helper()
	v, err := e.View()
	if err != nil {
		test.Fatalf("view: %v", err)
	}
	defer v.Close()
	t, err := v.Table(table)
	if err != nil {
		test.Fatalf("%v", err)
	}
	c, err := v.Cursor(t)
	if err != nil {
		test.Fatalf("%v", err)
	}
	cells := map[string]string{}
	for more := c.First(); more; more = c.Next() {
		cells[string(c.Row)+" "+c.Family.Name+":"+string(c.Qualifier)] = c.Value.String()
	}
	if err := c.Err(); err != nil {
		test.Fatalf("%v", err)
	}
	return cells
}

// Run returns one that adds to a column of some rows, which are cut at so many slashes.
func Run(table, column string, slashes int, deltas map[string]int64) engine.Run {
	blocks, err := block.Build(func(out *block.Builder) {
		for _, row := range slices.Sorted(maps.Keys(deltas)) {
			out.Row([]byte(row), slashes)
			out.AddInt(out.Column(column), deltas[row])
		}
	})
	if err != nil {
		panic(err)
	}
	return engine.Run{Table: table, Blocks: blocks}
}

// SkipIfShort skips a test of much data. The race detector runs the short ones, since it makes Pebble many times slower.
func SkipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs much data")
	}
}
