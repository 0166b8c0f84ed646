package clock

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

const (
	second = 1000
	day    = 24 * hour
	year   = 365 * day
)

// world is a machine whose true time the test knows.
type world struct {
	*Clock
	t                    *testing.T
	now, wrongBy, booted int64
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Date(2026, 12, 10, 12, 0, 0, 0, time.UTC).UnixMilli()}
	w.start(Saved{Time: w.now})
	return w
}

func (w *world) start(saved Saved) {
	w.Clock = New(Machine{
		Wall:   func() time.Time { return time.UnixMilli(w.now + w.wrongBy) },
		Uptime: func() time.Duration { return time.Duration(w.now-w.booted) * time.Millisecond },
		Boot:   text(w.booted),
	}, saved, slog.New(slog.DiscardHandler))
}

func (w *world) run(millis int64) {
	w.Read()
	w.now += millis
}

func (w *world) reboot(off, wrongBy int64) {
	saved := w.Save()
	w.now += off
	w.booted, w.wrongBy = w.now, wrongBy
	w.start(saved)
}

// expect checks how far Now and Passed are from the true time, and the warning.
func (w *world) expect(now, passed int64, warning string) {
	w.t.Helper()
	r, got := w.Read(), w.Warning()
	if r.Now-w.now != now || r.Passed-w.now != passed || !strings.Contains(got, warning) || warning == "" && got != "" {
		w.t.Errorf("Now is off by %s and Passed by %s, with the warning %q; want %s, %s and %q", span(r.Now-w.now), span(r.Passed-w.now), got, span(now), span(passed), warning)
	}
}

func TestAShortJumpChangesNothingButTheWarning(t *testing.T) {
	for _, jump := range []int64{year, hour, -hour, -50 * year} {
		w := newWorld(t)
		w.wrongBy = jump
		w.run(2 * second)
		w.expect(0, min(jump, 0), "only 2026-12-10T12:00:02Z is borne out")
		w.wrongBy = 0
		w.expect(0, 0, "jumped by")
		w.run(hour)
		w.expect(0, 0, "")
	}
}

func TestALastingJumpIsFollowedAndThenBelieved(t *testing.T) {
	w := newWorld(t)
	before := w.Read().Now
	w.wrongBy = 100 * hour
	w.run(minute)
	w.expect(100*hour, 0, "held for 23h59m0s more")
	after := w.Read().Now
	w.run(minute)
	if r := w.Read(); r.Age(before) != 2*minute || r.Age(after) != minute {
		t.Errorf("stamps of two minutes and one minute ago have the ages %s and %s", span(r.Age(before)), span(r.Age(after)))
	}
	w.run(23 * hour)
	w.expect(100*hour, 0, "is borne out")
	w.run(58 * minute)
	w.expect(100*hour, 100*hour, "")
}

func TestRecordsKeepAWrongClockFromBeingBelieved(t *testing.T) {
	w := newWorld(t)
	w.wrongBy = year
	for range 30 * day / (30 * second) {
		w.run(30 * second)
		w.Witness(w.now)
		w.Witness(w.now + w.wrongBy) // from a producer on the same machine
	}
	w.expect(0, 0, "is borne out")
}

func TestAProducerWithTheSameWrongClockIsNotBelievedAtOnce(t *testing.T) {
	w := newWorld(t)
	w.wrongBy = year
	w.Witness(w.now + year)
	w.run(9 * minute)
	w.expect(year, 0, "is borne out")
}

func TestAnOutageIsBelievedInTime(t *testing.T) {
	const off = 30 * day
	t.Run("at once on the same boot", func(t *testing.T) {
		w := newWorld(t)
		saved := w.Save()
		w.now += off
		w.start(saved)
		w.expect(0, 0, "")
	})
	t.Run("soon with new records", func(t *testing.T) {
		w := newWorld(t)
		w.reboot(off, 0)
		w.Witness(w.now - off + second)
		w.Witness(w.now - minute)
		w.expect(0, -off, "is borne out")
		w.run(10 * second)
		w.expect(0, 0, "")
	})
	t.Run("by running time, through reboots", func(t *testing.T) {
		w := newWorld(t)
		w.reboot(off, 0)
		for range 7 {
			w.run(hour)
			w.reboot(0, 0)
		}
		w.expect(0, -off, "is borne out")
		w.run(hour)
		w.expect(0, 0, "")
	})
}

func TestAWrongClockAtTheStart(t *testing.T) {
	w := newWorld(t)
	w.reboot(day, year)
	w.run(2 * second)
	w.expect(year, -day, "is borne out")
	w.wrongBy = 0
	w.expect(0, -day, "is borne out")

	w = newWorld(t)
	w.reboot(30*day, -50*year)
	if r := w.Read(); r.Now != w.now-30*day || r.Latest < w.now {
		t.Errorf("a clock that was reset gives %+v at %d", r, w.now)
	}
	w.start(Saved{})
	if r := w.Read(); r.Latest < w.now {
		t.Errorf("a new store with a clock that was never set gives %+v", r)
	}
}

func TestAClockThatIsAnHourOutIsNotSoonBelieved(t *testing.T) {
	w := newWorld(t)
	w.wrongBy = hour
	w.run(23 * hour)
	w.expect(hour, 0, "is borne out")

	w = newWorld(t)
	w.reboot(0, 2*hour)
	w.run(59 * minute)
	w.expect(2*hour, 0, "is borne out")
}

func TestANewStoresClockIsOnTrial(t *testing.T) {
	for name, end := range map[string]func(*world){
		"a record agrees": func(w *world) { w.Witness(w.now - minute) },
		"an hour passes":  func(w *world) { w.run(30 * minute) },
	} {
		w := newWorld(t)
		w.start(Saved{})
		w.Witness(w.now - day)
		w.run(30 * minute)
		w.reboot(0, 0)
		before := w.Read().OnTrial
		if end(w); !before || w.Read().OnTrial {
			t.Errorf("%s: on trial %v before, and %v after", name, before, w.Read().OnTrial)
		}
	}
}

func TestFromEpoch(t *testing.T) {
	const want = 1796101200_000
	for n, want := range map[int64]int64{
		want / 1000: want, want: want, want * 1000: want, want * 1000_000: want,
		-1: 0, -1 << 63: 0, 0: 0, 20261201: 0, 1e11: 0, 1e14: 0,
	} {
		if got := FromEpoch(n); got != want {
			t.Errorf("%d gives %d, want %d", n, got, want)
		}
	}
}
