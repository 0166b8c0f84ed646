package counters

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"counterd/counters/bucket"
	"counterd/engine"
)

// coverage counts events as the coverage table does. Where a replay reaches the
// stored numbers, the sources still hold all that was counted.
type coverage map[coverageKey]int64

func readCoverage(v *engine.View, stream string) (coverage, error) {
	cursor, err := cursorOn(v, coverageTable(stream))
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	c := coverage{}
	for more := cursor.First(); more; more = cursor.Next() {
		c[coverageKey{int64(binary.BigEndian.Uint64(cursor.Row)), string(cursor.Qualifier)}] = cursor.Value.Int()
	}
	return c, cursor.Err()
}

// plus adds other to c, which may be nil, and returns it.
func (c coverage) plus(other coverage) coverage {
	if c == nil {
		c = coverage{}
	}
	for key, n := range other {
		c[key] += n
	}
	return c
}

// only returns the part of c whose sources pass a test.
func (c coverage) only(wanted func(source string) bool) coverage {
	part := maps.Clone(c)
	maps.DeleteFunc(part, func(key coverageKey, _ int64) bool { return !wanted(key.source) })
	return part
}

// The kinds of source.
const (
	sourceKafka = "kafka"
	sourceFile  = "file"
	sourceTrack = "track"
)

// hole is a quarter hour that a replay has not read as it was counted.
type hole struct {
	coverageKey
	// missing is how many fewer events it read. With none, their ids are in doubt.
	missing int64
	// undated is set if the replay has left out records whose time is unknown.
	undated bool
}

// findHoles compares what has been read with what was counted, in order of time.
// A surplus comes of events whose times were rejected then, and are valid now.
func (p *Replay) findHoles(read coverage, surplusToo bool) (holes []hole) {
	for key := range maps.Clone(p.counted).plus(read) {
		switch missing := p.counted[key] - read[key]; {
		case missing > 0, missing < 0 && surplusToo:
			holes = append(holes, hole{key, missing, p.undated.Load()})
		case key.quarter < p.idsSince:
			holes = append(holes, hole{key, 0, false})
		}
	}
	slices.SortFunc(holes, func(a, b hole) int { return cmp.Compare(a.quarter, b.quarter) })
	return holes
}

// endOf returns the Unix second at which the last of some holes ends, or zero.
func endOf(holes []hole) int64 {
	if len(holes) == 0 {
		return 0
	}
	return holes[len(holes)-1].quarter + quarterSeconds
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

func (r *Rollup) bucketName(size bucket.Size, t int64) string {
	return string(r.Calendar.AppendName(nil, size, r.Calendar.Floor(size, t)))
}

// uncovered returns the buckets that hold holes and have not expired.
func (r *Rollup) uncovered(holes []hole, marks cutoffs) (runs []Buckets) {
	for _, size := range r.Sizes {
		for _, h := range holes {
			start := max(r.Calendar.Floor(size, h.quarter), marks[size])
			_, end := r.Calendar.Span(size, h.quarter+quarterSeconds-1)
			if end <= start {
				continue
			}
			if n := len(runs); n == 0 || runs[n-1].size != size || runs[n-1].end < start {
				runs = append(runs, Buckets{Rollup: r.Name, size: size, start: start})
			}
			last := &runs[len(runs)-1]
			last.end, last.holes = end, append(last.holes, h)
		}
	}
	for i := range runs {
		b := &runs[i]
		b.First, b.Last, b.Reason = r.bucketName(b.size, b.start), r.bucketName(b.size, b.end-1), explainHoles(b.holes)
	}
	return runs
}

func explainHoles(holes []hole) string {
	events := map[string]int64{} // by the format that tells of them
	for _, h := range holes {
		switch {
		case h.missing == 0:
			events["events were read under other id or where settings, so their duplicates are unknown"] = 0
		case h.missing < 0:
			events["%s had no valid time when first read"] -= h.missing
		case h.source == sourceFile:
			events["%s came from files that were not given"] += h.missing
		case h.source == sourceTrack:
			events["%s came through Track"] += h.missing
		case h.undated:
			events["%s can no longer be read from Kafka, or had no timestamp there"] += h.missing
		default:
			events["%s can no longer be read from Kafka"] += h.missing
		}
	}
	var reasons []string
	for _, format := range slices.Sorted(maps.Keys(events)) {
		reasons = append(reasons, strings.Replace(format, "%s", countOfEvents(events[format]), 1))
	}
	return strings.Join(reasons, "; ")
}
