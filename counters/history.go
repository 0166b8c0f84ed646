package counters

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"counterd/base/datum"
	"counterd/engine"
)

// Two hidden tables let a later reading of the sources reach the same verdicts.
//
// The coverage table counts the readable events with a valid time, skipped and
// duplicate ones too. Its row is their quarter hour's start in Unix seconds
// (8, big-endian), and its qualifier their kind of source. A bare date counts at its
// start in UTC. Each rollup moves it to its own zone, so it counts under dateSuffix too.
//
// The duplicates table holds each [verdict] on an event that can be read again.

func coverageTable(stream string) string   { return "coverage/" + stream }
func duplicatesTable(stream string) string { return "duplicates/" + stream }

const quarterSeconds = 900

type coverageKey struct {
	quarter int64
	source  string
	// dates is set in the key for the bare dates among those events.
	dates bool
}

const dateSuffix = "/date"

func (k coverageKey) qualifier() string {
	if k.dates {
		return k.source + dateSuffix
	}
	return k.source
}

// end returns a Unix second after the events' times in any rollup.
func (k coverageKey) end() int64 {
	if k.dates {
		return k.quarter + dateSpread + quarterSeconds
	}
	return k.quarter + quarterSeconds
}

func (k coverageKey) row() []byte { return binary.BigEndian.AppendUint64(nil, uint64(k.quarter)) }

// coverageTally counts events by coverageKey. Most have the key of the one before.
type coverageTally struct {
	counts map[coverageKey]int64
	last   coverageKey
	run    int64
	// latestDate is the start in UTC of the latest bare date.
	latestDate int64
}

// begin comes before the events of a source are added.
func (t *coverageTally) begin(source string) {
	t.endRun()
	t.last.source = source
}

func (t *coverageTally) add(millis int64, date bool) {
	if uint64(millis-t.last.quarter*1000) >= quarterSeconds*1000 || date != t.last.dates {
		t.startRun(millis, date)
	}
	t.run++
}

func (t *coverageTally) startRun(millis int64, date bool) {
	t.endRun()
	if t.last.quarter, t.last.dates = millis/1000/quarterSeconds*quarterSeconds, date; date {
		t.latestDate = max(t.latestDate, t.last.quarter)
	}
}

func (t *coverageTally) endRun() {
	if t.run > 0 {
		if t.counts == nil {
			t.counts = map[coverageKey]int64{}
		}
		t.counts[t.last] += t.run
		t.run = 0
	}
}

// addTo adds the tally to c, which may be nil, and returns it. Bare dates count under both of their keys.
func (t *coverageTally) addTo(c coverage) coverage {
	t.endRun()
	c = c.plus(t.counts)
	for key, n := range t.counts {
		if key.dates {
			c[coverageKey{key.quarter, key.source, false}] += n
		}
	}
	return c
}

func coverageRun(stream string, summers []*Summer) engine.Run {
	var counts coverage
	for _, s := range summers {
		counts = s.coverage.addTo(counts)
	}
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b coverageKey) int {
		return cmp.Or(cmp.Compare(a.quarter, b.quarter), cmp.Compare(a.qualifier(), b.qualifier()))
	})
	return engine.Run{Table: coverageTable(stream), Family: Family, Size: len(keys), Cells: func(emit func([]byte, string, datum.Value)) {
		for _, key := range keys {
			emit(key.row(), key.qualifier(), datum.IntValue(counts[key]))
		}
	}}
}

// streamExtent is how far a stream had come at some moment.
type streamExtent struct {
	events int64
	// until is a Unix second after all of their times.
	until int64
}

func readExtent(v *engine.View, stream string) (extent streamExtent, err error) {
	if _, err := v.Table(coverageTable(stream)); err != nil {
		return extent, nil // the stream is new
	}
	counted, err := readCoverage(v, stream)
	for key, n := range counted {
		if extent.until = max(extent.until, key.end()); !key.dates {
			extent.events += n
		}
	}
	return extent, err
}

var one = datum.IntValue(1)
