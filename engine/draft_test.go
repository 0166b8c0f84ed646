package engine_test

import (
	"strings"
	"testing"

	"counterd/engine"
	"counterd/engine/enginetest"
)

func TestDraftCommitsWholeOrNotAtAll(t *testing.T) {
	s := enginetest.Open(t)
	spec := func(name string, feed bool) engine.TableSpec {
		return engine.TableSpec{Name: name, Feed: feed, Families: []engine.Family{{Name: "f"}}}
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	newDraft := func() *engine.Draft {
		d := s.Draft()
		d.SetState(engine.State{Key: "key", Value: []byte("value")})
		for _, name := range []string{"added", "old", "rival"} {
			must(d.Put(spec(name, true)))
		}
		return d
	}
	want := func(s *enginetest.Store, withFeeds, state string) {
		t.Helper()
		v, err := s.View()
		must(err)
		defer v.Close()
		var names []string
		for _, table := range v.Tables() {
			if table.Feed {
				names = append(names, table.Name)
			}
		}
		stored, err := v.State("key")
		if must(err); strings.Join(names, " ") != withFeeds || string(stored) != state {
			t.Errorf("feeds are on for %q and the state is %q, want %q and %q", names, stored, withFeeds, state)
		}
	}
	must(s.CreateTable(spec("old", false)))

	overtaken := newDraft()
	must(s.CreateTable(spec("rival", false)))
	if err := overtaken.Commit(); err == nil || !strings.Contains(err.Error(), `"rival" was changed`) {
		t.Errorf("a draft that was overtaken gives %v", err)
	}
	want(s, "", "")

	s.SetDiskLow(true)
	must(newDraft().Commit())
	want(s.PowerCut(0), "added old rival", "value")
}
