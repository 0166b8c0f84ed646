package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"counterd/base/clock"
	"counterd/ingest"
)

// Gap is a run of offsets that was not counted.
type Gap struct {
	From, To int64 // To is exclusive
	// After and Before are Kafka's timestamps on the records read on either
	// side, in Unix milliseconds. Each is zero while there is no such record.
	After, Before int64
	// Found is when the stream came upon the gap, by the store's clock, or zero.
	Found int64
	Cause Cause
	// Former says that the offsets are those of an earlier log.
	Former bool
}

// Cause is why offsets were not counted. Its values are stored.
type Cause int8

// The causes from Trimmed on are those of the offsets before a log's first counted record.
const (
	Lost         Cause = iota // Kafka dropped them before the stream got there
	Repositioned              // an operator moved past them
	Deleted                   // the topic was deleted while the stream was not looking, so their number is unknown
	Trimmed                   // Kafka had dropped them before the stream began
	StartLatest               // the stream began after them, as its config says
	Unread                    // the stream began after them, on another cluster or for a reason that was not stored
)

func (g Gap) initial() bool { return g.Cause >= Trimmed }

// writtenBefore returns a time that the gap's records precede, or zero if none is known.
func (g Gap) writtenBefore() int64 {
	return min(cmp.Or(g.Before, g.Found), cmp.Or(g.Found, g.Before))
}

// The kinds of [GapReport], as the API names them.
const (
	KindLostOffsets       = "lost_offsets"
	KindBeforeFirstRecord = "before_first_record"
)

// producerSkew allows for producers' clocks and retries, which put records a little out
// of order. Nearly every stream has an initial gap, and with [clock.Lead] as its margin
// the first whole day would be flagged as incomplete.
const producerSkew = int64(10 * time.Minute / time.Millisecond)

// GapReport tells a user of records that will never be counted.
type GapReport struct {
	Kind, Message string
	// Until is the latest time that their events are taken to have had; zero if unknown.
	Until time.Time
}

// Affects reports whether the counts from a time on may lack events. A record
// may hold an event of any age, so only a range that starts after a gap is clear of it.
func (r GapReport) Affects(from time.Time) bool { return r.Until.IsZero() || !from.After(r.Until) }

// ReportGaps describes the gaps in what [ingest.Sink.Positions] holds for [event.SourceKafka].
func ReportGaps(stored map[string]ingest.Position) ([]GapReport, error) {
	positions, err := Positions(stored)
	return reportGaps(positions), err
}

// reportGaps puts a topic's initial gaps first, and in one report for each cause, since most partitions have one.
func reportGaps(positions []Position) []GapReport {
	var (
		histories []unreadHistory
		losses    []GapReport
	)
	for _, p := range positions {
		for _, gap := range p.Gaps {
			if !gap.initial() {
				losses = append(losses, GapReport{KindLostOffsets, fmt.Sprintf("%s: %s", p.id(), gap), addMargin(cmp.Or(gap.Before, gap.Found), clock.Lead)})
				continue
			}
			i := slices.IndexFunc(histories, func(h unreadHistory) bool { return h.topic == p.Topic && h.cause == gap.Cause })
			if i < 0 {
				i, histories = len(histories), append(histories, unreadHistory{topic: p.Topic, cause: gap.Cause})
			}
			histories[i].add(gap)
		}
	}
	var reports []GapReport
	for _, h := range histories {
		reports = append(reports, h.report())
	}
	return append(reports, losses...)
}

// gapTime returns the time at which to date a gap that is found now. Too early a
// date would hide the gap from later ranges, so it is the latest that the present may be.
func (r *Reader) gapTime() time.Time {
	if r.options.Clock == nil {
		return time.Now()
	}
	now := r.options.Clock()
	if now.Latest == clock.Forever { // the machine's clock is behind the store's, by how much is unknown
		return time.UnixMilli(now.Now)
	}
	return time.UnixMilli(now.Latest)
}

func addMargin(millis, margin int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis + margin)
}

// unreadHistory sums a topic's initial gaps of one cause.
type unreadHistory struct {
	topic   string
	cause   Cause
	offsets int64
	before  int64 // zero if it is unknown for any of them
}

func (h *unreadHistory) add(gap Gap) {
	if before := gap.writtenBefore(); h.offsets == 0 || before == 0 || h.before != 0 && before > h.before {
		h.before = before
	}
	h.offsets += gap.To - gap.From
}

func (h unreadHistory) report() GapReport {
	what := "the stream did not read the topic from its beginning"
	switch h.cause {
	case Trimmed:
		what = "Kafka had dropped the oldest records before the stream first read the topic"
	case StartLatest:
		what = "`start: latest` skipped the records from before the stream began"
	}
	message := fmt.Sprintf("%s: %s (offsets not counted: %d)%s", h.topic, what, h.offsets, describeWriting(0, h.before))
	return GapReport{KindBeforeFirstRecord, message, addMargin(h.before, producerSkew)}
}

// String describes a gap that is not an initial one.
func (g Gap) String() string {
	what := fmt.Sprintf("offsets %d to %d were lost: Kafka dropped them before they were counted", g.From, g.To-1)
	switch {
	case g.Cause == Deleted:
		what = fmt.Sprintf("the topic was deleted while it was not being read, with any records from offset %d on", g.From)
	case g.To <= g.From:
		what = "several earlier runs of offsets were not counted"
	case g.Cause == Repositioned:
		what = fmt.Sprintf("offsets %d to %d were skipped by reposition", g.From, g.To-1)
	}
	return what + describeWriting(g.After, g.Before)
}

// describeWriting returns a sentence on when records were written, if either bound is known.
func describeWriting(after, before int64) string {
	var bounds []string
	if after != 0 {
		bounds = append(bounds, "after "+time.UnixMilli(after).UTC().Format(time.RFC3339))
	}
	if before != 0 {
		bounds = append(bounds, "before "+time.UnixMilli(before).UTC().Format(time.RFC3339))
	}
	if bounds == nil {
		return ""
	}
	return ". They were written " + strings.Join(bounds, " and ")
}
