package recount

import (
	"slices"
	"time"

	"counterd/counters/coverage"
	"counterd/counters/rules"
)

// The release that wrote format 1 read some events otherwise, and its counts go
// on. This file keeps audits and recounts right where they meet those counts.

const formerReadingNote = "the rollup was first counted by an earlier release, which read some times, URLs, empty strings and lists otherwise " +
	"(see the changelog). That may be the cause; `counterd recount` counts all events by today's rules"

// readAll reports whether the number of events read shows that none is missing.
// Format 1 took an array for one event, so a number that merely matches may hide
// as many missing ones. It is trusted only where coverage cannot decide.
func (b *rebuild) readAll() bool {
	if b.past.arrays == 0 {
		return b.Read() == b.opts.Received
	}
	return b.Read() == b.opts.Received && b.stream.TimeRule() != b.running.TimeRule() ||
		b.Read()-b.past.arrayItems+b.past.arrays == b.opts.Received && !b.ChecksIDs()
}

// abbreviationMargin is the most seconds by which a zone's abbreviation can move a time.
const abbreviationMargin = 26 * 3600

// formerHoles returns the quarter hours that have been read, but cannot safely be counted afresh:
//
//   - Format 1 checked no id in an array. Those events show as a surplus.
//   - It put bare dates and abbreviated zones at other times. If one bucket were
//     kept and its neighbour recounted, an event could be in both, or in neither.
func (b *rebuild) formerHoles(read coverage.Counts) (holes []hole) {
	mixing := len(b.holes) > 0 && b.formerUntil != 0
	zoned := slices.ContainsFunc(b.stream.Rules, func(r *rules.Rule) bool { return r.Calendar.Zone != time.UTC })
	for key, n := range read {
		h := b.holeAt(key, read)
		switch {
		case key.Dates:
		case mixing && b.stream.AbbreviatesZones() && key.Quarter < b.formerUntil+abbreviationMargin:
			h.former, h.margin = true, abbreviationMargin
		case mixing && zoned && h.Dates && key.Quarter < b.formerUntil:
			h.former = true
		case b.ChecksIDs() && b.past.arrays > 0 && n > b.counted[key] && b.Read() != b.opts.Received:
			h.former = true
		}
		if h.former {
			holes = append(holes, h)
		}
	}
	return holes
}
