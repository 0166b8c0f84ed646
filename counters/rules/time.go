package rules

import (
	"errors"
	"time"

	"counterd/base/clock"
	"counterd/counters/event"
)

const (
	DayMillis = 86400_000
	// LastMillis keeps every bucket's year to four digits.
	LastMillis = 253370764800_000
)

const layoutHint = "; if it is spelt another way, give the stream a time layout"

func (j *Evaluator) readTime(record *event.Record) *refusal {
	j.Time, j.DateOnly = 0, false
	j.Sent, j.dated = j.From.Sent(record, &j.Now)
	if j.timeSlot < 0 {
		if j.Time = j.Sent; record.Time > j.Now.Limit {
			return refuse(event.ReasonBadTime, "the record's own time, %s, is over a day ahead of the server's clock", TimeText(record.Time))
		}
		return nil
	}
	def, v := &j.Def.Time, j.Scanner.Values[j.timeSlot]
	if v.Missing() {
		return refuse(event.ReasonBadTime, "the time field %q is missing", def.Field)
	}
	if v.Kind != event.Text {
		return j.badValue(j.timeSlot)
	}
	text := j.Scanner.Text(v)
	var err error
	if j.layout == nil {
		j.Time, err = j.times.Parse(text)
	} else {
		j.Time, err = j.times.ParseLayout(text, j.layout)
	}
	j.DateOnly = j.times.DateOnly && def.Zone == ""
	switch {
	case err != nil:
		return j.unreadTime(text, err)
	case j.Time < 0:
		return refuse(event.ReasonBadTime, "time %.60q is before 1970", text)
	case j.Time > j.Now.Limit && (j.Time-clock.Lead <= record.Time || record.Time == 0):
		return refuse(event.ReasonBadTime, "time %.60q reads as %s, over a day ahead of the server's clock"+layoutHint, text, TimeText(j.Time))
	case j.Time-clock.Lead > j.Sent && (j.dated || j.Time-clock.Lead > j.Sent+j.Now.Latest-j.Now.Now): // an arrival is as doubtful as the clock
		return refuse(event.ReasonBadTime, "time %.60q reads as %s, over a day after the record's own time of %s"+layoutHint, text, TimeText(j.Time), TimeText(j.Sent))
	}
	return nil
}

func (j *Evaluator) unreadTime(text []byte, err error) *refusal {
	switch {
	case errors.Is(err, event.ErrTimeZone):
		return refuse(event.ReasonBadTime, "time %.60q %v; set the stream's time.zone to the zone that it stands for, or send an offset", text, err)
	case j.layout != nil:
		return refuse(event.ReasonBadTime, "time %.60q does not fit the layout %q", text, j.Def.Time.Layout)
	}
	return refuse(event.ReasonBadTime, "time %.60q %v"+layoutHint, text, err)
}

type TimeText int64

func (ms TimeText) String() string { return time.UnixMilli(int64(ms)).UTC().Format(time.RFC3339) }
