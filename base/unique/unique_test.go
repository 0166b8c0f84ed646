package unique

import (
	"bytes"
	"math"
	"strconv"
	"testing"
)

func setOf(from, to int) *Set {
	s := new(Set)
	for i := from; i < to; i++ {
		s.Add(Hash([]byte("u" + strconv.Itoa(i))))
	}
	return s
}

func TestExactUpToTheLimit(t *testing.T) {
	s := setOf(0, ExactLimit)
	for range 3 {
		if err := s.Merge(setOf(0, ExactLimit).Encode(nil)); err != nil {
			t.Fatal(err)
		}
	}
	if n, estimated := s.Count(); n != ExactLimit || estimated {
		t.Errorf("got %d, estimated %v", n, estimated)
	}
	if _, estimated := setOf(0, ExactLimit+1).Count(); !estimated {
		t.Error("a count past the limit is not marked as an estimate")
	}
}

func TestStandardError(t *testing.T) {
	for _, size := range []int{600, 5000, 40_000, 200_000} {
		const trials = 20
		var squares float64
		for trial := range trials {
			n, _ := setOf(trial*size, (trial+1)*size).Count()
			squares += math.Pow(float64(n)/float64(size)-1, 2)
		}
		// With 20 trials, the measured error of a 0.81% sketch stays under 1.2%.
		if got := math.Sqrt(squares / trials); got > 0.012 {
			t.Errorf("at %d values the standard error is %.2f%%", size, 100*got)
		}
	}
}

func TestEncodingIgnoresBatching(t *testing.T) {
	for _, size := range []int{10, ExactLimit, ExactLimit + 1, 3000} {
		for _, step := range []int{1, 300, 700} {
			var merged Set
			for from := 0; from < size; from += step {
				if err := merged.Merge(setOf(max(0, from-5), min(from+step, size)).Encode(nil)); err != nil {
					t.Fatal(err)
				}
			}
			if !bytes.Equal(merged.Encode(nil), setOf(0, size).Encode(nil)) {
				t.Errorf("%d values in batches of %d encode differently", size, step)
			}
		}
	}
}

func TestResetKeepsMemoryAndSizeShowsIt(t *testing.T) {
	forms, other := eachForm(t), setOf(0, 300)
	var s Set
	var encoded []byte
	allocs := testing.AllocsPerRun(3, func() {
		s.Reset()
		s.Add(1)
		s.Union(other)
		for _, form := range forms {
			mustMerge(t, &s, form)
			s.Count()
			encoded = s.Encode(encoded[:0])
		}
	})
	s.Reset()
	if n, _ := s.Count(); n != 0 || allocs != 0 || s.Size() != registerCount {
		t.Errorf("a reused set has %d members and %d bytes, and made %v allocations", n, s.Size(), allocs)
	}
}
