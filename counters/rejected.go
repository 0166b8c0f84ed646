package counters

import (
	"maps"
	"slices"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/engine"
)

// Each rollup has a hidden table that counts the events which it lacks because
// they were rejected. Its rows are the rollup's buckets, without groups, and its
// qualifiers the reasons. So it expires, and is recounted or kept, as the rollup is.

func rejectedTable(table string) string { return "rejected/" + table }

// tables returns those that hold the rule's buckets.
func (r *Rule) tables() [2]string { return [...]string{r.Table, rejectedTable(r.Table)} }

// eventTime is a time in Unix milliseconds or, with date, the start in UTC of a bare date.
type eventTime struct {
	millis int64
	date   bool
}

type rejectedMinute struct {
	// rule is nil if no rule could use the event.
	rule   *Rule
	reason string
	start  int64
	// date is set if start stands for a bare date.
	date bool
}

// rejectedMinuteSize is about the memory that one needs through its commit.
const rejectedMinuteSize = 256

// rejectTally counts a summer's rejects.
type rejectTally struct {
	counts map[rejectedMinute]int64
	// untimed counts, by reason, those of a file that wait for the time of their neighbours.
	untimed map[string]int64
}

func (t *rejectTally) add(rule *Rule, reason string, at eventTime, events int64) {
	if t.counts == nil {
		t.counts = map[rejectedMinute]int64{}
	}
	t.counts[rejectedMinute{rule, reason, at.millis / 60_000 * 60, at.date}] += events
}

// noteRejected counts the event that has just been judged.
func (s *Summer) noteRejected(record *Record) {
	for _, refused := range s.refusals {
		switch {
		case refused.reason == ReasonExpired: // no query reaches its buckets
		// An event that is a little early may be right, and a clock wrong.
		case s.timed || s.time > s.sent+clock.Lead && s.time < s.sent+366*dayMillis:
			s.rejected.add(refused.rule, refused.reason, eventTime{s.time, s.dateOnly}, 1)
		default:
			s.noteUntimed(record, refused.reason)
		}
	}
}

// noteUntimed counts a reject that has no valid time. It most likely happened
// when it was sent, unless it is in a file, which may be imported long after.
func (s *Summer) noteUntimed(record *Record, reason string) {
	if s.from.Source != sourceFile {
		sent, _ := s.from.sent(record, &s.now)
		s.rejected.add(nil, reason, eventTime{millis: sent}, 1)
		return
	}
	if s.rejected.untimed == nil {
		s.rejected.untimed = map[string]int64{}
	}
	s.rejected.untimed[reason]++
}

// placeUntimed counts those of a file's records at the latest time among the others, if any has one.
func (s *Summer) placeUntimed(records []Record, latest eventTime) {
	for reason, events := range s.rejected.untimed {
		if latest.millis == 0 {
			latest.millis, _ = s.from.sent(&records[0], &s.now)
		}
		s.rejected.add(nil, reason, latest, events)
	}
	s.rejected.untimed = nil
}

func rejectedRun(r *Rule, summers []*Summer, kept *cutoffs) engine.Run {
	var cells map[[2]string]int64 // by row and qualifier
	for _, s := range summers {
		for minute, events := range s.rejected.counts {
			if minute.date {
				minute.start = r.startOfDate(minute.start)
			}
			for _, size := range r.Sizes {
				if (minute.rule == nil || minute.rule == r) && minute.start >= kept[size] {
					if cells == nil {
						cells = map[[2]string]int64{}
					}
					cells[[2]string{r.bucketName(size, minute.start), minute.reason}] += events
				}
			}
		}
	}
	if cells == nil {
		return engine.Run{}
	}
	keys := slices.SortedFunc(maps.Keys(cells), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return engine.Run{Table: rejectedTable(r.Table), Family: Family, Size: len(keys), Cells: func(emit func([]byte, string, datum.Value)) {
		for _, key := range keys {
			emit([]byte(key[0]), key[1], datum.IntValue(cells[key]))
		}
	}}
}

// rejectedIn returns how many events some of a rollup's buckets lack, by reason.
func (r *Rollup) rejectedIn(v *engine.View, spans []span) (map[string]int64, error) {
	cursor, err := cursorOn(v, rejectedTable(r.Name))
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	byReason := map[string]int64{}
	for _, s := range spans {
		cursor.Within([]byte(r.bucketName(s.size, max(s.from, beforeEvents))), []byte(engine.PrefixEnd(r.bucketName(s.size, min(s.to-1, lastMillis/1000)))))
		for more := cursor.First(); more; more = cursor.Next() {
			byReason[string(cursor.Qualifier)] += cursor.Value.Int()
		}
	}
	return byReason, cursor.Err()
}
