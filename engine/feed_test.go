package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"counterd/base/datum"
	"counterd/engine"
	"counterd/engine/enginetest"
)

func openFeed(t *testing.T) *enginetest.Store {
	s := enginetest.Open(t)
	noError(t, s.CreateTable(engine.TableSpec{Name: "hits", Feed: true, Families: []engine.Family{{Name: "pv"}, {Name: "uv", TTL: time.Hour}}}))
	noError(t, s.CreateTable(engine.TableSpec{Name: "rollup", Feed: true, Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	return s
}

func feedExtent(t *testing.T, e *engine.Engine) (oldest, newest engine.FeedPosition) {
	v, err := e.View()
	noError(t, err)
	defer v.Close()
	oldest, newest, err = v.FeedExtent()
	noError(t, err)
	return oldest, newest
}

// readFeed reads to the end in short steps, each from a view of its own.
func readFeed(e *engine.Engine, pos engine.FeedPosition, visit func(*engine.Change), tables ...string) (engine.FeedPosition, error) {
	for atEnd := false; !atEnd; {
		v, err := e.View()
		if err != nil {
			return pos, err
		}
		left := 997
		pos, atEnd, err = v.Changes(pos, tables, func(c *engine.Change) bool {
			if left--; left >= 0 {
				visit(c)
			}
			return left >= 0
		})
		if v.Close(); err != nil {
			return pos, err
		}
	}
	return pos, nil
}

func commitRun(e *engine.Engine, rows int) error {
	_, err := e.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{onesRun(rows)}})
	return err
}

func TestFeedRecordsEveryKindOfChangeAndNothingElse(t *testing.T) {
	s := openFeed(t)
	start, _ := feedExtent(t, s.Engine)
	noError(t, s.CreateTable(engine.TableSpec{Name: "quiet", Families: []engine.Family{{Name: "pv"}}}))
	wantValues(t, s, "", []int64{1}, engine.Op{Table: "quiet", Row: "r", Family: "pv", Delta: 1})
	for range 2 {
		wantValues(t, s, "once", []int64{5, 3}, addOp("r", "uv:a", 5), addOp("r", "uv:a", -2))
	}
	capped := addOp("r", "uv:a", 1)
	capped.Max = new(int64)
	_, err := s.Commit(&engine.Batch{Screen: true, Writes: []engine.Write{{Ops: []engine.Op{addOp("r", "pv:a", 1), capped}}}})
	if !errors.Is(err, engine.ErrScreened) {
		t.Errorf("a refused write gives %v", err)
	}
	s.Advance(time.Hour)
	s.SweepNow(t.Context())
	dated := putOp("r\x00", "pv:b", datum.StringValue("v"))
	dated.Time = new(int64(7))
	wantValues(t, s, "", make([]int64, 5), dated,
		engine.Op{Kind: engine.OpDeleteCell, Table: "hits", Row: "r", Family: "pv", Qualifier: "b"},
		engine.Op{Kind: engine.OpDeleteFamily, Table: "hits", Row: "r", Family: "pv"},
		engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: "r"},
		engine.Op{Kind: engine.OpDeleteRange, Table: "hits", Row: "a", End: "b"})
	noError(t, commitRun(s.Engine, 1))
	noError(t, s.TruncateTable("hits", ""))
	noError(t, s.Switch(map[string]string{"hits": "quiet"}))
	noError(t, s.DropTable("rollup", "us"))
	noError(t, s.AlterTable("hits", func(spec *engine.TableSpec) error { spec.Feed = false; return nil }))
	wantValues(t, s, "", []int64{1}, addOp("r", "pv:unseen", 1))
	s.Restart()

	line := func(seq int, kind engine.ChangeKind, rest string) string {
		return fmt.Sprint(seq, " ", kind, " ", rest)
	}
	want := []string{
		line(1, engine.ChangeIncrement, "hits r-uv:a=5+5"), line(2, engine.ChangeIncrement, "hits r-uv:a=3+-2"),
		line(3, engine.ChangeExpire, "hits r-uv:a=+0"), line(4, engine.ChangePut, "hits r\x00-pv:b=v+0 at 7"),
		line(5, engine.ChangeDeleteCell, "hits r-pv:b=+0"), line(6, engine.ChangeDeleteFamily, "hits r-pv:=+0"),
		line(7, engine.ChangeDeleteRow, "hits r-:=+0"), line(8, engine.ChangeDeleteRange, "hits a-b:=+0"),
		line(9, engine.ChangeMerge, "rollup 000000-c:n=1+0"), line(10, engine.ChangeTruncate, "hits -:=+0"),
		line(11, engine.ChangeReplace, "hits -:=+0"), line(12, engine.ChangeDrop, "rollup -:=+0"), line(13, engine.ChangeAlter, "hits -:=+0"),
	}
	var got []string
	note := func(c *engine.Change) {
		text := fmt.Sprintf("%s %s-%s%s:%s=%v+%d", c.Table, c.Row, c.End, c.Family, c.Qualifier, c.Value, c.Delta)
		if c.Written != c.Time {
			text += fmt.Sprint(" at ", c.Written)
		}
		got = append(got, line(int(c.Seq), c.Kind, text))
	}
	if _, err := readFeed(s.Engine, start, note); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and\n%q, want\n%q", err, got, want)
	}
	got = nil
	if end, err := readFeed(s.Engine, start, note, "rollup"); err != nil || end.Seq != 13 || !slices.Equal(got, []string{want[8], want[11]}) {
		t.Errorf("one table gives %q up to %v, and %v", got, end, err)
	}
}

// replay adds up a feed, and checks that it has no gap and that each counter rises by one.
type replay struct {
	t      *testing.T
	seq    uint64
	totals map[string]int64
}

func (r *replay) add(c *engine.Change) {
	key := fmt.Sprintf("%s %s:%s", c.Row, c.Family, c.Qualifier)
	r.totals[key]++
	if r.seq++; c.Seq != r.seq || c.Kind == engine.ChangeIncrement && c.Value.Int() != r.totals[key] {
		r.t.Fatalf("change %d comes as number %d, and sets %s to %v instead of %d", r.seq, c.Seq, key, c.Value, r.totals[key])
	}
}

func TestFeedIsInCommitOrderAndSurvivesPowerCuts(t *testing.T) {
	large := manyCells
	if testing.Short() {
		large = 2000
	}
	s := openFeed(t)
	start, _ := feedExtent(t, s.Engine)
	var done atomic.Bool
	var writing sync.WaitGroup
	defer writing.Wait()
	defer done.Store(true)
	for writer := range 4 {
		writing.Go(func() {
			for i := 0; !done.Load(); i++ {
				ops := []engine.Op{addOp("r", fmt.Sprint("pv:", writer), 1), addOp("r", fmt.Sprint("pv:shared", i%3), 1)}
				if _, err := s.Commit(&engine.Batch{Async: true, Writes: []engine.Write{{Ops: ops}}}); err != nil {
					t.Error(err)
				}
				time.Sleep(200 * time.Microsecond)
			}
		})
	}
	watcher, pos := replay{t: t, totals: map[string]int64{}}, start
	for cut := range uint64(8) {
		if cut%3 == 1 {
			writing.Go(func() {
				if err := errors.Join(commitRun(s.Engine, 10), commitRun(s.Engine, large)); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(10 * time.Millisecond)
		noError(t, s.WaitForChanges(t.Context(), pos))
		var err error
		pos, err = readFeed(s.Engine, pos, watcher.add)
		noError(t, err)

		left, kept := s.PowerCut(cut), replay{t: t, totals: map[string]int64{}}
		_, err = readFeed(left.Engine, start, kept.add)
		if noError(t, err); kept.seq < pos.Seq {
			t.Fatalf("change %d was handed out, but only %d survive", pos.Seq, kept.seq)
		}
		hits, rollup := left.Cells("hits"), left.Cells("rollup")
		for key, total := range kept.totals {
			if stored := hits[key] + rollup[key]; stored != strconv.FormatInt(total, 10) || len(hits)+len(rollup) != len(kept.totals) {
				t.Fatalf("%s is %q, but the feed adds up to %d; they have %d and %d cells", key, stored, total, len(hits)+len(rollup), len(kept.totals))
			}
		}
		wantValues(t, left, "", []int64{1}, addOp("new", "pv:a", 1))
		if _, newest := feedExtent(t, left.Engine); newest.Seq != kept.seq+1 {
			t.Fatalf("after %d changes, the next is %d", kept.seq, newest.Seq)
		}
		noError(t, left.Close())
	}
}

func TestFeedIsBoundedAndSaysWhoFellOff(t *testing.T) {
	const limit = 10_000
	s := openFeed(t)
	start, _ := feedExtent(t, s.Engine)
	for round := range 2 {
		for i := range 1000 {
			wantValues(t, s, "", []int64{int64(round*1000 + i + 1)}, addOp("r", "pv:a", 1))
		}
		s.SetFeedSize(limit)
		oldest, newest := feedExtent(t, s.Engine)
		for deadline := time.Now().Add(time.Minute); newest.Seq-oldest.Seq >= 1000 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			oldest, newest = feedExtent(t, s.Engine)
		}
		before, _ := s.Stats()
		s.Restart()
		if after, _ := s.Stats(); after.FeedBytes != before.FeedBytes || after.FeedBytes > limit || after.FeedBytes < limit*8/10 {
			t.Errorf("the feed takes %d bytes, and %d after a restart", before.FeedBytes, after.FeedBytes)
		}
		kept := replay{t, oldest.Seq, map[string]int64{"r pv:a": int64(oldest.Seq)}}
		if end, err := readFeed(s.Engine, oldest, kept.add); err != nil || end != newest || kept.seq != uint64(round+1)*1000 {
			t.Errorf("what is kept ends at %v with %v", end, err)
		}
		for _, seq := range []uint64{0, oldest.Seq - 1, newest.Seq + 1} {
			if _, err := readFeed(s.Engine, engine.FeedPosition{Epoch: start.Epoch, Seq: seq}, kept.add); !errors.Is(err, engine.ErrCursorLost) {
				t.Errorf("change %d gives %v", seq, err)
			}
		}
	}
}

func TestNewEpochVoidsCursors(t *testing.T) {
	s := openFeed(t)
	wantValues(t, s, "", []int64{1}, addOp("r", "pv:a", 1))
	_, old := feedExtent(t, s.Engine)
	noError(t, s.StartEpoch())
	noError(t, s.WaitForChanges(t.Context(), old))
	left := s.PowerCut(0)
	if _, err := readFeed(left.Engine, old, nil); !errors.Is(err, engine.ErrCursorLost) {
		t.Errorf("the old cursor gives %v", err)
	}
	_, now := feedExtent(t, left.Engine)
	_, other := feedExtent(t, openFeed(t).Engine)
	if parsed, err := engine.ParseFeedPosition(now.String()); err != nil || parsed != now || now.Store() != old.Store() || now.Store() == other.Store() {
		t.Errorf("%v became %v, read as %v; another store is at %v", old, now, parsed, other)
	}
}
