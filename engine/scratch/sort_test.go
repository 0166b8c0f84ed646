package scratch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"counterd/base/fault"
)

func TestSorterMatchesASort(t *testing.T) {
	for seed := range uint64(24) {
		random, dir := rand.New(rand.NewPCG(seed, 1)), &Dir{FS: vfs.NewMem()}
		s := Sorter{Dir: dir, MaxMemory: 1 << (10 + random.IntN(12)), Limit: random.IntN(3) * random.IntN(300)}
		var want, got []string
		for range random.IntN(5000) {
			key := strings.Repeat("\x00", 20*random.IntN(5)) + fmt.Sprint(random.IntN(3000))
			if want = append(want, key); s.Wants([]byte(key)) && s.Add([]byte(key), []byte(key+"!")) != nil {
				t.Fatal("cannot add")
			}
		}
		err := s.Each(t.Context(), func(key, value []byte) error {
			if got = append(got, string(key)); string(value) != string(key)+"!" {
				t.Fatalf("seed %d: %q has the value %q", seed, key, value)
			}
			return nil
		})
		if slices.Sort(want); s.Limit > 0 {
			want, got = want[:min(len(want), s.Limit)], got[:min(len(got), s.Limit)]
		}
		s.Close()
		if left, _ := dir.FS.List(""); err != nil || !slices.Equal(got, want) || len(left) > 0 || dir.used.Load() != 0 {
			t.Fatalf("seed %d: %d records differ from the %d wanted, and %v are left: %v", seed, len(got), len(want), left, err)
		}
	}
}

func TestFilesLeaveTheStoreItsDisk(t *testing.T) {
	dir := &Dir{FS: vfs.NewMem(), Spare: func() int64 { return alwaysAllowed }}
	dir.used.Store(alwaysAllowed + 1)
	if err := dir.Create().Add(nil, make([]byte, chunkSize)); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("got %v", err)
	}
}
