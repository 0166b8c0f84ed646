package sum

import (
	"counterd/base/clock"
	"counterd/counters/event"
	"counterd/counters/rules"
)

// eventTime is a time in Unix milliseconds or, with date, the start in UTC of a bare date.
type eventTime struct {
	millis int64
	date   bool
}

type rejectedMinute struct {
	// rule is nil if no rule could use the event.
	rule   *rules.Rule
	reason string
	start  int64
	// date is set if start stands for a bare date.
	date bool
}

// tallySize is about the memory that a count of rejects or of coverage needs through its commit.
const tallySize = 256

// rejectTally counts an aggregator's rejects.
type rejectTally struct {
	counts map[rejectedMinute]int64
	// untimed counts, by reason, those of a file that wait for the time of their neighbours.
	untimed map[string]int64
}

func (t *rejectTally) add(rule *rules.Rule, reason string, at eventTime, events int64) {
	if t.counts == nil {
		t.counts = map[rejectedMinute]int64{}
	}
	t.counts[rejectedMinute{rule, reason, at.millis / 60_000 * 60, at.date}] += events
}

// noteRejected counts the event that has just been evaluated.
func (a *Aggregator) noteRejected(record *event.Record) {
	for _, refused := range a.Refusals {
		switch {
		case refused.Reason == event.ReasonExpired: // no query reaches its buckets
		// An event that is a little early may be right, and a clock wrong.
		case a.Timed || a.Time > a.Sent+clock.Lead && a.Time < a.Sent+366*rules.DayMillis:
			a.rejected.add(refused.Rule, refused.Reason, eventTime{a.Time, a.DateOnly}, 1)
		default:
			a.noteUntimed(record, refused.Reason)
		}
	}
}

// noteUntimed counts a reject that has no valid time. It most likely happened
// when it was sent, unless it is in a file, which may be imported long after.
func (a *Aggregator) noteUntimed(record *event.Record, reason string) {
	if a.From.Source != event.SourceFile {
		sent, _ := a.From.Sent(record, &a.Now)
		a.rejected.add(nil, reason, eventTime{millis: sent}, 1)
		return
	}
	if a.rejected.untimed == nil {
		a.rejected.untimed = map[string]int64{}
	}
	a.rejected.untimed[reason]++
}

// placeUntimed counts those of a file's records at the latest time among the others, if any has one.
func (a *Aggregator) placeUntimed(records []event.Record, latest eventTime) {
	for reason, events := range a.rejected.untimed {
		if latest.millis == 0 {
			latest.millis, _ = a.From.Sent(&records[0], &a.Now)
		}
		a.rejected.add(nil, reason, latest, events)
	}
	a.rejected.untimed = nil
}

// Rejected returns how many events some aggregators lack in a rule's buckets, by bucket name and reason.
func Rejected(aggregators []*Aggregator, r *rules.Rule, kept *rules.Cutoffs) (cells map[[2]string]int64) {
	for _, a := range aggregators {
		for minute, events := range a.rejected.counts {
			if minute.date {
				minute.start = r.StartOfDate(minute.start)
			}
			for _, size := range r.Sizes {
				if (minute.rule == nil || minute.rule == r) && minute.start >= kept[size] {
					if cells == nil {
						cells = map[[2]string]int64{}
					}
					cells[[2]string{r.BucketName(size, minute.start), minute.reason}] += events
				}
			}
		}
	}
	return cells
}
