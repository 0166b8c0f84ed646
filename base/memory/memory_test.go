package memory

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"counterd/base/fault"
)

const mib = 1 << 20

// inBubble runs a test on a fake clock, with a budget of which large reservations can have 32 MiB.
func inBubble(t *testing.T, test func(*testing.T, *Budget)) {
	synctest.Test(t, func(t *testing.T) { test(t, NewBudget(35*mib)) })
}

func hold(t *testing.T, b *Budget, n int64) *Reservation {
	t.Helper()
	r := b.Reserve()
	if err := r.TryGrow(n); err != nil {
		t.Fatal(err)
	}
	return r
}

// grow returns once r.Grow has returned or is waiting.
func grow(ctx context.Context, r *Reservation, n int64) chan error {
	done := make(chan error, 1)
	go func() { done <- r.Grow(ctx, n) }()
	synctest.Wait()
	return done
}

func requireRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if fault.KindOf(err) != fault.Limit || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), "--memory") {
		t.Fatalf("got %v, want a refusal with %q", err, text)
	}
}

// fill takes small reservations until one is refused, and returns how many bytes that is.
func fill(reserve func() *Reservation) (taken int64) {
	for reserve().TryGrow(Small) == nil {
		taken += Small
	}
	return taken
}

func TestWhatCanNeverFitIsRefusedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		hold(t, b, 50_000) // as the caller's own connection does
		start, r := time.Now(), b.Reserve()
		requireRefusal(t, r.Grow(t.Context(), b.Largest()+1), "send it in parts")
		requireRefusal(t, r.Retry(t.Context(), func() (err error) {
			for err == nil {
				err = r.TryGrow(1000)
			}
			return err
		}), "send it in parts")
		r.Release()
		if err := r.Grow(t.Context(), b.Largest()); err != nil || time.Since(start) > 0 {
			t.Errorf("after %v, the largest reservation gives %v", time.Since(start), err)
		}
	})
}

func TestSmallCallsPassLargeOnesAndStreams(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		hold(t, b, 16*mib)
		hold(t, b, 16*mib)
		waiting := grow(t.Context(), b.Reserve(), mib)
		if streams, calls := fill(b.ReserveStream), fill(b.Reserve); streams != 3*mib/2 || calls != 3*mib/2 {
			t.Errorf("small streams got %d bytes, and then small calls %d", streams, calls)
		}
		requireRefusal(t, <-waiting, "busy")
	})
}

func TestCallsAreServedInTheOrderThatTheyBegan(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		first, hog := hold(t, b, mib), hold(t, b, 20*mib)
		second := grow(t.Context(), b.Reserve(), 15*mib)
		third := grow(t.Context(), b.Reserve(), mib)
		if err := first.TryGrow(mib); err != nil || len(second)+len(third) > 0 {
			t.Fatalf("the first gives %v, and %d later ones were served", err, len(second)+len(third))
		}
		hog.Release()
		if err := errors.Join(<-second, <-third); err != nil || b.Contended() {
			t.Error(err, b.Waiting())
		}
	})
}

func TestWaitersDoNotDeadlock(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		start, one, other := time.Now(), hold(t, b, 15*mib), hold(t, b, 15*mib)
		waiting := grow(t.Context(), one, 10*mib)
		requireRefusal(t, other.Grow(t.Context(), 10*mib), "busy")
		other.Release()
		if err := <-waiting; err != nil || time.Since(start) > 0 {
			t.Error(err, time.Since(start))
		}
	})
}

func TestWaitingEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		hold(t, b, 20*mib)
		ctx, cancel := context.WithCancel(t.Context())
		head, behind := grow(ctx, b.Reserve(), 20*mib), grow(t.Context(), b.Reserve(), mib)
		cancel()
		if head, behind := <-head, <-behind; !errors.Is(head, context.Canceled) || behind != nil {
			t.Fatal(head, behind)
		}
		start := time.Now()
		requireRefusal(t, b.Reserve().Grow(t.Context(), 20*mib), "busy")
		if time.Since(start) != Patience || b.Used() != 21*mib {
			t.Errorf("refused after %v, with %d bytes in use", time.Since(start), b.Used())
		}
	})
}

func TestACallThatIsStuckLetsOthersPass(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		hold(t, b, 20*mib)
		start, stuck := time.Now(), []<-chan error{grow(t.Context(), b.Reserve(), 20*mib), grow(t.Context(), b.Reserve(), 15*mib)}
		for range 20 {
			r := b.Reserve()
			if err := r.Grow(t.Context(), mib); err != nil || time.Since(start) > stuckAfter {
				t.Fatal(err, time.Since(start))
			}
			r.Release()
		}
		for _, refused := range stuck {
			if requireRefusal(t, <-refused, "busy"); time.Since(start) != Patience {
				t.Errorf("refused after %v", time.Since(start))
			}
		}
	})
}

func TestReadsOfUnknownSizeAllGetTheirTurn(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		var reads sync.WaitGroup
		for seed := range uint64(64) {
			steps, r := rand.New(rand.NewPCG(seed, 0)).Int64N(200), hold(t, b, 1000)
			reads.Go(func() {
				defer r.Release()
				err := r.Retry(t.Context(), func() (err error) {
					for i := int64(0); i < steps && err == nil; i++ {
						err = r.TryGrow(100_000)
						time.Sleep(5 * time.Millisecond) // together, for far longer than Patience
					}
					return err
				})
				if err != nil || r.Used() != 1000+steps*100_000 || b.Used() > b.Size() {
					t.Errorf("a read of %d steps holds %d of %d bytes: %v", steps, r.Used(), b.Used(), err)
				}
			})
		}
		if reads.Wait(); b.Used() != 0 {
			t.Errorf("%d bytes were not given back", b.Used())
		}
	})
}

func TestSplitAndSpare(t *testing.T) {
	b := NewBudget(35 * mib)
	r := hold(t, b, 10*mib)
	if !r.GrowIfSpare(5*mib) || r.GrowIfSpare(5*mib) {
		t.Errorf("%d bytes were spare", r.Used()-10*mib)
	}
	part := r.Split(4 * mib)
	if r.Release(); b.Used() != 4*mib || part.Used() != 4*mib {
		t.Errorf("the part holds %d of %d bytes", part.Used(), b.Used())
	}
	if part.Release(); b.Used() != 0 {
		t.Errorf("%d bytes were not given back", b.Used())
	}
}

func TestAShareKeepsItsFloorAndGivesWay(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		s := b.Share(2 * mib)
		if !s.TryStart(22*mib) || b.Used() != 20*mib {
			t.Fatalf("the share holds %d bytes, and the budget %d", s.Used(), b.Used())
		}
		waiting := grow(t.Context(), b.Reserve(), 29*mib)
		if s.TryStart(mib) || !s.TryExtend(mib) {
			t.Error("only work under way may go before a waiting call")
		}
		s.Add(-23 * mib)
		if err := <-waiting; err != nil {
			t.Fatal(err)
		}
		fill(b.Reserve)
		if !s.TryStart(2*mib) || s.TryExtend(1) {
			t.Errorf("of a full budget the share holds %d bytes", s.Used())
		}
	})
}
