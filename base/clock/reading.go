package clock

import "time"

// Reading is the time at one instant. It is plain data, in Unix milliseconds.
// While the machine's clock is believed, Now, Passed and Latest are the same.
type Reading struct {
	// Now is the best guess at the present. It stamps what is written.
	Now int64
	// Passed is a time that two witnesses agree has come. Deletions go by it alone.
	Passed int64
	// Latest is the latest that the present may be.
	Latest int64
	// Limit is the latest time that an event or a record may have.
	Limit int64
	// OnTrial is set while nothing has confirmed a new store's clock. What has expired may be hidden, but not deleted.
	OnTrial bool
	// Doubt is how much of the time before DoubtEnd may never have passed.
	Doubt, DoubtEnd int64
}

// At returns the reading of a clock that is believed.
func At(now int64) Reading { return Reading{Now: now, Passed: now, Latest: now, Limit: now + Lead} }

// Age returns how much time is known to have passed since a stamp.
func (r Reading) Age(stamp int64) int64 {
	if stamp < r.DoubtEnd {
		return r.Now - r.Doubt - stamp
	}
	return r.Now - stamp
}

// InDoubt reports whether the witnesses disagree.
func (r Reading) InDoubt() bool { return r.Passed != r.Latest }

const (
	// Lead is how far an event's time may lie ahead of its record's, and either ahead of the server's.
	Lead = int64(24 * time.Hour / time.Millisecond)
	// Grace is how long a record may take to reach Kafka: the time for which its producers retry by default.
	Grace = int64(2 * time.Minute / time.Millisecond)
	// Forever is later than any time that is read. It is in the year 6429.
	Forever = 1 << 47

	// year2000 is before every time that an epoch number is taken to mean.
	year2000 = 946684800_000
)

// FromEpoch reads a number of seconds, milliseconds, microseconds or nanoseconds
// since 1970, told apart by size. It returns zero for a time before 2000.
func FromEpoch(n int64) (millis int64) {
	switch millis = n; {
	case n < 1e11:
		millis = max(n, 0) * 1000
	case n >= 1e17:
		millis = n / 1e6
	case n >= 1e14:
		millis = n / 1e3
	}
	if millis < year2000 {
		return 0
	}
	return millis
}
