package rules

import (
	"errors"
	"time"

	"counterd/base/clock"
	"counterd/counters/event"
)

const (
	// DayMillis is the length of a day in UTC.
	DayMillis = 86400_000
	// LastMillis keeps every bucket's year to four digits.
	LastMillis = 253370764800_000
)

const layoutHint = "; if it is spelt another way, give the stream a time layout"

func (e *Evaluator) readTime(record *event.Record) *refusal {
	e.Time, e.DateOnly = 0, false
	e.Sent, e.dated = e.From.Sent(record, &e.Now)
	if e.timeSlot < 0 {
		if e.Time = e.Sent; record.Time > e.Now.Limit {
			return refuse(event.ReasonBadTime, "the record's own time, %s, is over a day ahead of the server's clock", TimeText(record.Time))
		}
		return nil
	}
	def, v := &e.Def.Time, e.Scanner.Values[e.timeSlot]
	if v.Missing() {
		return refuse(event.ReasonBadTime, "the time field %q is missing", def.Field)
	}
	if v.Kind != event.Text {
		return e.badValue(e.timeSlot)
	}
	text := e.Scanner.Text(v)
	var err error
	if e.layout == nil {
		e.Time, err = e.times.Parse(text)
	} else {
		e.Time, err = e.times.ParseLayout(text, e.layout)
	}
	e.DateOnly = e.times.DateOnly && def.Zone == ""
	switch {
	case err != nil:
		return e.unreadTime(text, err)
	case e.Time < 0:
		return refuse(event.ReasonBadTime, "time %.60q is before 1970", text)
	case e.Time > e.Now.Limit && (e.Time-clock.Lead <= record.Time || record.Time == 0):
		return refuse(event.ReasonBadTime, "time %.60q reads as %s, over a day ahead of the server's clock"+layoutHint, text, TimeText(e.Time))
	case e.Time-clock.Lead > e.Sent && (e.dated || e.Time-clock.Lead > e.Sent+e.Now.Latest-e.Now.Now): // an arrival is as doubtful as the clock
		return refuse(event.ReasonBadTime, "time %.60q reads as %s, over a day after the record's own time of %s"+layoutHint, text, TimeText(e.Time), TimeText(e.Sent))
	}
	return nil
}

func (e *Evaluator) unreadTime(text []byte, err error) *refusal {
	switch {
	case errors.Is(err, event.ErrTimeZone):
		return refuse(event.ReasonBadTime, "time %.60q %v; set the stream's time.zone to the zone that it stands for, or send an offset", text, err)
	case e.layout != nil:
		return refuse(event.ReasonBadTime, "time %.60q does not fit the layout %q", text, e.Def.Time.Layout)
	}
	return refuse(event.ReasonBadTime, "time %.60q %v"+layoutHint, text, err)
}

// TimeText shows Unix milliseconds in a message.
type TimeText int64

func (ms TimeText) String() string { return time.UnixMilli(int64(ms)).UTC().Format(time.RFC3339) }
