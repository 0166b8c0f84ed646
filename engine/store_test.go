package engine_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/engine"
	"counterd/engine/enginetest"
)

func TestRowsKeepByteOrder(t *testing.T) {
	s := openHits(t)
	rows := []string{"\x00", "\x00\x00", "\x00\x01", "\x01", "\x02", "a", "a\x00", "a\x00b", "a\x01", "aa", "\xff", "\xff\xff"}
	for _, row := range rows {
		wantValues(t, s, "", []int64{1, 1}, addOp(row, "uv:", 1), addOp(row, "pv:\xff\x00", 1))
	}
	wantValues(t, s, "", []int64{0}, engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: "a"})
	v, err := s.View()
	noError(t, err)
	defer v.Close()
	table, _ := v.Table("hits")
	c, err := v.Cursor(table)
	noError(t, err)
	var got, want []string
	for more := c.First(); more; more = c.Next() {
		got = append(got, fmt.Sprintf("%s %s:%s", c.Row, c.Family.Name, c.Qualifier))
	}
	for _, row := range slices.DeleteFunc(rows, func(row string) bool { return row == "a" }) {
		want = append(want, row+" pv:\xff\x00", row+" uv:")
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestExpiredCellsVanishAndStartAgain(t *testing.T) {
	s := openHits(t)
	noError(t, s.AlterTable("hits", func(spec *engine.TableSpec) error {
		spec.Families[0].TTL = time.Hour
		return nil
	}))
	wantValues(t, s, "", []int64{5, 5, 5}, addOp("r", "pv:a", 5), addOp("r", "pv:b", 5), addOp("r", "uv:a", 5))
	s.Advance(time.Hour - time.Millisecond)
	wantValues(t, s, "", []int64{6}, addOp("r", "pv:b", 1))
	s.Advance(time.Millisecond)
	if got := s.Cells("hits"); !maps.Equal(got, map[string]string{"r pv:b": "6", "r uv:a": "5"}) || readCounters(t, s.Engine, "r", "pv:a")[0] != 0 {
		t.Errorf("after an hour there are %v", got)
	}
	wantValues(t, s, "", []int64{1}, addOp("r", "pv:a", 1))
}

func TestExpiredCellsGiveBackTheirDisk(t *testing.T) {
	s := openHits(t)
	noError(t, s.AlterTable("hits", func(spec *engine.TableSpec) error {
		spec.Families[0].TTL = time.Hour
		return nil
	}))
	for i := range 1500 {
		noise := make([]byte, 8<<10)
		_, _ = rand.Read(noise)
		wantValues(t, s, "", []int64{0}, putOp(fmt.Sprint(i), "pv:a", datum.BytesValue(noise)))
	}
	inFiles := func() (total int64) {
		stats, err := s.Stats()
		noError(t, err)
		for _, size := range stats.LevelBytes {
			total += size
		}
		return total
	}
	before := inFiles()
	s.Advance(time.Hour)
	s.SweepNow(t.Context())
	if after := inFiles(); before < 4<<20 || after > before/10 || s.StoredKeys("hits") != 0 {
		t.Errorf("%d bytes became %d, with %d keys left", before, after, s.StoredKeys("hits"))
	}
}

func TestDroppedFamilyStaysGone(t *testing.T) {
	s := openHits(t)
	wantValues(t, s, "", []int64{5, 5}, addOp("r", "pv:a", 5), addOp("r", "uv:a", 5))
	for _, families := range [][]engine.Family{{{Name: "uv"}}, {{Name: "uv"}, {Name: "pv"}}} {
		noError(t, s.AlterTable("hits", func(spec *engine.TableSpec) error {
			spec.Families = families
			return nil
		}))
	}
	wantValues(t, s, "", []int64{1, 6}, addOp("r", "pv:a", 1), addOp("r", "uv:a", 1))
	s.Restart()
	s.SweepNow(t.Context())
	if n := s.StoredKeys("hits"); n != 2 {
		t.Errorf("%d keys are stored", n)
	}
	noError(t, s.TruncateTable("hits", ""))
	wantValues(t, s, "", []int64{1}, addOp("r", "uv:a", 1))
}

func TestOwnedTableRefusesOthersAndNeverWraps(t *testing.T) {
	s := openHits(t)
	noError(t, s.CreateTable(engine.TableSpec{Name: "rollup", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	wantRefusal(t, s, fault.Precondition, "only by us", engine.Op{Table: "rollup", Row: "r", Family: "c"})
	if err := s.TruncateTable("rollup", ""); fault.KindOf(err) != fault.Precondition {
		t.Errorf("a truncate gives %v", err)
	}
	for range 2 {
		_, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{runOf("rollup", map[string]int64{"r": math.MaxInt64})}})
		noError(t, err)
	}
	if got := s.Cells("rollup")["r c:n"]; got != "overflow" {
		t.Errorf("the cell reads as %s", got)
	}
}

func TestLowDiskRefusesWritesUntilSpaceIsBack(t *testing.T) {
	s := openHits(t)
	wantValues(t, s, "", []int64{1, 1}, addOp("r", "pv:a", 1), addOp("old", "pv:a", 1))
	s.SetDiskLow(true)
	wantRefusal(t, s, fault.Unavailable, "disk space is low", addOp("r", "pv:a", 1))
	wantValues(t, s, "", []int64{0}, engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: "old"})
	s.SetDiskLow(false)
	wantValues(t, s, "", []int64{2}, addOp("r", "pv:a", 1))
}

func openDir(dir string) (*engine.Engine, error) {
	return engine.Open(dir, engine.Options{Logger: slog.New(slog.DiscardHandler), MinFreeDisk: 1})
}

func TestOpenRefusesWhatItCannotServe(t *testing.T) {
	for words, spoil := range map[string]func(dir string) error{
		"use a newer counterd": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, "FORMAT"), []byte("counterd store format 99\n"), 0o600)
		},
		"not a counterd store": func(dir string) error { return os.Remove(filepath.Join(dir, "FORMAT")) },
		"corrupt":              func(dir string) error { return os.RemoveAll(filepath.Join(dir, "store")) },
	} {
		dir := t.TempDir()
		e, err := openDir(dir)
		noError(t, err)
		noError(t, e.Close())
		noError(t, spoil(dir))
		if _, err := openDir(dir); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestDamagedFileIsReportedNotServed(t *testing.T) {
	enginetest.SkipIfShort(t)
	dir := t.TempDir()
	e, err := openDir(dir)
	noError(t, err)
	noError(t, e.CreateTable(engine.TableSpec{Name: "rollup", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	_, err = e.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{onesRun(manyCells)}})
	noError(t, err)
	_, err = e.Checkpoint() // which flushes
	noError(t, err)
	noError(t, e.Close())
	files, _ := filepath.Glob(filepath.Join(dir, "store", "*.sst"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); len(data) > 100_000 {
			copy(data[50_000:], bytes.Repeat([]byte{0x55}, 8))
			noError(t, os.WriteFile(file, data, 0o600))
		}
	}

	e, err = openDir(dir)
	noError(t, err)
	defer e.Close()
	v, err := e.View()
	noError(t, err)
	defer v.Close()
	table, _ := v.Table("rollup")
	c, err := v.Cursor(table)
	noError(t, err)
	for more := c.First(); more; more = c.Next() {
		if c.Value.Int() != 1 {
			t.Fatalf("row %s reads as %v", c.Row, c.Value)
		}
	}
	if _, err := e.View(); c.Err() == nil || err == nil || !strings.Contains(err.Error(), "corrupt") {
		t.Errorf("the scan ends with %v, and the next read with %v", c.Err(), err)
	}
}
