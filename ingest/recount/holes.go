package recount

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"counterd/counters/bucket"
	"counterd/counters/coverage"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/engine"
)

// hole is a quarter hour that a replay has not read as it was counted.
type hole struct {
	coverage.Key
	// missing is how many fewer events it read. With none, their ids are in doubt.
	missing int64
	// undated is set if the replay has left out records whose time is unknown.
	undated bool
	// onlyDates is set if all of its events are bare dates, and dates if any is.
	onlyDates bool
	// former is set if format 1 may have read its events otherwise, and margin is how many seconds it may have been off.
	former bool
	margin int64
}

// holeAt returns the hole that some events would make.
func (p *replay) holeAt(key coverage.Key, read coverage.Counts) hole {
	dates := coverage.Key{Quarter: key.Quarter, Source: key.Source, Dates: true}
	h := hole{Key: key}
	h.Dates = p.counted[dates]+read[dates] > 0
	h.onlyDates = h.Dates && p.counted[dates] == p.counted[key] && read[dates] == read[key] && key.Quarter >= p.formerUntil
	return h
}

// span returns the first and the last second that a hole's events may have in a rollup.
func (h hole) span(r *rules.Rollup) (first, last int64) {
	first, last = h.Quarter-h.margin, h.Quarter+coverage.QuarterSeconds-1+h.margin
	if !h.Dates {
		return first, last
	}
	day := r.StartOfDate(h.Quarter)
	if h.onlyDates {
		return day, day
	}
	return min(first, day), max(last, day)
}

// findHoles compares what has been read with what was counted.
// A surplus comes of events whose times were rejected then, and are valid now.
func (p *replay) findHoles(read coverage.Counts, surplusToo bool) (holes []hole) {
	for key := range maps.Clone(p.counted).Plus(read) {
		switch h, missing := p.holeAt(key, read), p.counted[key]-read[key]; {
		case key.Dates: // they are among those of another key
		case missing > 0, missing < 0 && surplusToo:
			h.missing, h.undated = missing, p.undated.Load()
			holes = append(holes, h)
		case key.Quarter < p.idsSince:
			holes = append(holes, h)
		}
	}
	return holes
}

// endOf returns the Unix second at which the last of some holes ends, or zero.
func endOf(holes []hole) (end int64) {
	for _, h := range holes {
		end = max(end, h.End()+h.margin)
	}
	return end
}

// Buckets is a run of one rollup's buckets that a replay could not count in full.
type Buckets struct {
	Rollup string
	// First and Last are their names.
	First, Last string
	Reason      string

	size       bucket.Size
	start, end int64
	holes      []hole
}

func (b Buckets) String() string {
	if b.First == b.Last {
		return fmt.Sprintf("%s %s: %s", b.Rollup, b.First, b.Reason)
	}
	return fmt.Sprintf("%s %s to %s: %s", b.Rollup, b.First, b.Last, b.Reason)
}

// rows returns the range of the buckets' rows.
func (b Buckets) rows() (start, end string) { return b.First, engine.PrefixEnd(b.Last) }

// uncoveredBuckets returns the buckets that hold holes and have not expired.
func uncoveredBuckets(r *rules.Rollup, holes []hole, cutoffs rules.Cutoffs) (runs []Buckets) {
	holes = slices.SortedFunc(slices.Values(holes), func(a, b hole) int {
		aFirst, _ := a.span(r)
		bFirst, _ := b.span(r)
		return cmp.Compare(aFirst, bFirst)
	})
	for _, size := range r.Sizes {
		for _, h := range holes {
			from, to := h.span(r)
			start := max(r.Calendar.Floor(size, from), cutoffs[size])
			_, end := r.Calendar.Span(size, to)
			if end <= start {
				continue
			}
			if n := len(runs); n == 0 || runs[n-1].size != size || runs[n-1].end < start {
				runs = append(runs, Buckets{Rollup: r.Name, size: size, start: start, end: end})
			}
			last := &runs[len(runs)-1]
			last.end, last.holes = max(last.end, end), append(last.holes, h)
		}
	}
	for i := range runs {
		b := &runs[i]
		b.First, b.Last, b.Reason = r.BucketName(b.size, b.start), r.BucketName(b.size, b.end-1), explainHoles(b.holes)
	}
	return runs
}

func explainHoles(holes []hole) string {
	events := map[string]int64{} // by the format that tells of them
	for _, h := range holes {
		switch {
		case h.former:
			events["an earlier release read the times or the ids of some events otherwise"] = 0
		case h.missing == 0:
			events["events were read under other id or where settings, so their duplicates are unknown"] = 0
		case h.missing < 0:
			events["%s had no valid time when first read"] -= h.missing
		case h.Source == event.SourceFile:
			events["%s came from files that were not given"] += h.missing
		case h.Source == event.SourceTrack:
			events["%s came through Track"] += h.missing
		case h.undated:
			events["%s can no longer be read from Kafka, or had no timestamp there"] += h.missing
		default:
			events["%s can no longer be read from Kafka"] += h.missing
		}
	}
	var reasons []string
	for _, format := range slices.Sorted(maps.Keys(events)) {
		reasons = append(reasons, strings.Replace(format, "%s", event.CountOfEvents(events[format]), 1))
	}
	return strings.Join(reasons, "; ")
}
