package engine_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"counterd/engine"
	"counterd/engine/enginetest"
)

// linkSpy calls back when a checkpoint links its first file.
type linkSpy struct {
	vfs.FS
	onLink func()
}

func (fs *linkSpy) Link(from, to string) error {
	if strings.Contains(to, "checkpoint") {
		fs.onLink()
	}
	return fs.FS.Link(from, to)
}

func TestCheckpointLeavesNoHoleBeforeItsLastCommit(t *testing.T) {
	var e *engine.Engine
	commit := func(table string, cells int) {
		run := onesRun(cells)
		run.Table = table
		if _, err := e.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{run}}); err != nil {
			t.Error(err)
		}
	}
	done := make(chan struct{})
	disk := &linkSpy{vfs.NewMem(), sync.OnceFunc(func() {
		go func() {
			defer close(done)
			commit("first", manyCells)
			commit("second", 1)
		}()
		select {
		case <-done:
		case <-time.After(300 * time.Millisecond):
		}
	})}
	options := engine.Options{FS: disk, Logger: slog.New(slog.DiscardHandler)}
	e, err := engine.Open("data", options)
	noError(t, err)
	defer e.Close()
	for _, table := range []string{"before", "first", "second"} {
		noError(t, e.CreateTable(engine.TableSpec{Name: table, Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	}
	commit("before", manyCells)
	dir, err := e.Checkpoint()
	noError(t, err)
	<-done

	copied, err := engine.Open(dir, options)
	noError(t, err)
	defer copied.Close()
	cells := func(table string) int { return len(enginetest.Cells(t, copied, table)) }
	if before, first, second := cells("before"), cells("first"), cells("second"); before != manyCells || second > first {
		t.Errorf("the copy has %d, %d and %d cells of three commits in a row", before, first, second)
	}
}

func TestDamageIsFoundAtOpen(t *testing.T) {
	t.Parallel()
	// The store has table files, and a log with 2,000 commits after them.
	original := t.TempDir()
	e, err := openDir(original)
	noError(t, err)
	noError(t, e.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}}}))
	_, err = e.Checkpoint()
	noError(t, err)
	for i := range 2000 {
		_, err := e.Commit(&engine.Batch{Async: true, Writes: []engine.Write{{Ops: []engine.Op{addOp(fmt.Sprint(i), "pv:a", 1)}}}})
		noError(t, err)
	}
	noError(t, e.Close())

	edit := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			return os.WriteFile(path, change(data), 0o600)
		}
	}
	flip := func(percent int) func(string) error {
		return edit(func(data []byte) []byte { data[len(data)*percent/100] ^= 1; return data })
	}
	halve := edit(func(data []byte) []byte { return data[:len(data)/2] })
	for name, damage := range map[string]struct {
		files string
		spoil func(path string) error
	}{
		"log's middle":     {"*.log", flip(50)},
		"log's last block": {"*.log", flip(99)},
		"log cut short":    {"*.log", halve},
		"log missing":      {"*.log", os.Remove},
		"manifest's start": {"MANIFEST-*", flip(10)},
		"manifest missing": {"MANIFEST-*", os.Remove},
		"marker missing":   {"marker.manifest.*", os.Remove},
		"table cut short":  {"*.sst", halve},
		"table missing":    {"*.sst", os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			noError(t, os.CopyFS(dir, os.DirFS(original)))
			files, _ := filepath.Glob(filepath.Join(dir, "store", damage.files))
			noError(t, damage.spoil(files[len(files)-1]))
			for range 2 { // a supervisor tries again
				e, err := openDir(dir)
				if err == nil {
					noError(t, e.Close())
				}
				if !strings.Contains(fmt.Sprint(err), "the store is corrupt; restore a backup") {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}

func TestLostLogIsFoundAfterAKill(t *testing.T) {
	t.Parallel()
	running := t.TempDir()
	e, err := openDir(running)
	noError(t, err)
	defer e.Close()
	noError(t, e.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}}}))
	var killed string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		killed = t.TempDir()
		err := os.CopyFS(killed, os.DirFS(running)) // which may catch a file that is being replaced
		if heartbeats, _ := os.ReadFile(filepath.Join(killed, "WITNESS")); err == nil && len(heartbeats) > 0 {
			break
		}
	}
	logs, _ := filepath.Glob(filepath.Join(killed, "store", "*.log"))
	noError(t, os.Truncate(logs[0], 10))
	if _, err := openDir(killed); !strings.Contains(fmt.Sprint(err), "lacks writes that were answered") {
		t.Errorf("got %v", err)
	}
}
