// Package coverage counts a stream's events by quarter hour and kind of source.
// Where a later reading reaches the same numbers, the sources still hold all that was counted.
//
// It counts the readable events with a valid time, skipped and duplicate ones too.
// A bare date counts at its start in UTC. Each rollup moves that to its own zone,
// so it also counts under a key for dates.
package coverage

import (
	"encoding/binary"
	"maps"
	"strings"

	"counterd/counters/rules"
)

// Counts counts events by [Key].
type Counts map[Key]int64

// Plus adds other to c, which may be nil, and returns it.
func (c Counts) Plus(other Counts) Counts {
	if c == nil {
		c = Counts{}
	}
	for key, n := range other {
		c[key] += n
	}
	return c
}

// Only returns the part of c whose sources pass a test.
func (c Counts) Only(wanted func(source string) bool) Counts {
	part := maps.Clone(c)
	maps.DeleteFunc(part, func(key Key, _ int64) bool { return !wanted(key.Source) })
	return part
}

// QuarterSeconds is the length of a quarter hour.
const QuarterSeconds = 900

// Key is the start of a quarter hour, in Unix seconds, and a kind of source.
type Key struct {
	Quarter int64
	Source  string
	// Dates is set in the key for the bare dates among those events.
	Dates bool
}

const dateSuffix = "/date"

// ParseKey reads the row and the qualifier of a stored count.
func ParseKey(row, qualifier []byte) Key {
	source, dates := strings.CutSuffix(string(qualifier), dateSuffix)
	return Key{int64(binary.BigEndian.Uint64(row)), source, dates}
}

// Qualifier is the one that the key is stored under.
func (k Key) Qualifier() string {
	if k.Dates {
		return k.Source + dateSuffix
	}
	return k.Source
}

// End returns a Unix second after the events' times in any rollup.
func (k Key) End() int64 {
	if k.Dates {
		return k.Quarter + rules.DateSpread + QuarterSeconds
	}
	return k.Quarter + QuarterSeconds
}

// Row is the one that the key is stored in.
func (k Key) Row() []byte { return binary.BigEndian.AppendUint64(nil, uint64(k.Quarter)) }

// Tally counts events by coverageKey. Most have the key of the one before.
type Tally struct {
	counts map[Key]int64
	last   Key
	run    int64
	// LatestDate is the start in UTC of the latest bare date.
	LatestDate int64
}

// Len returns about how many keys the tally has.
func (t *Tally) Len() int { return len(t.counts) }

// Begin comes before the events of a source are added.
func (t *Tally) Begin(source string) {
	t.endRun()
	t.last.Source = source
}

// Add counts an event by its time, which may be a bare date.
func (t *Tally) Add(millis int64, date bool) {
	if uint64(millis-t.last.Quarter*1000) >= QuarterSeconds*1000 || date != t.last.Dates {
		t.startRun(millis, date)
	}
	t.run++
}

func (t *Tally) startRun(millis int64, date bool) {
	t.endRun()
	if t.last.Quarter, t.last.Dates = millis/1000/QuarterSeconds*QuarterSeconds, date; date {
		t.LatestDate = max(t.LatestDate, t.last.Quarter)
	}
}

func (t *Tally) endRun() {
	if t.run > 0 {
		if t.counts == nil {
			t.counts = map[Key]int64{}
		}
		t.counts[t.last] += t.run
		t.run = 0
	}
}

// AddTo adds the tally to c, which may be nil, and returns it. Bare dates count under both of their keys.
func (t *Tally) AddTo(c Counts) Counts {
	t.endRun()
	c = c.Plus(t.counts)
	for key, n := range t.counts {
		if key.Dates {
			c[Key{key.Quarter, key.Source, false}] += n
		}
	}
	return c
}

// Cells returns the counts by the row and the qualifier that they are stored in.
func (c Counts) Cells() map[[2]string]int64 {
	cells := make(map[[2]string]int64, len(c))
	for key, n := range c {
		cells[[2]string{string(key.Row()), key.Qualifier()}] = n
	}
	return cells
}
