// Package bucket cuts time into the buckets of a zone, and names them.
//
// Times are Unix seconds. The buckets of one size cover all time without
// overlap, and their names sort in order of time.
package bucket

import (
	"fmt"
	"slices"
	"time"
)

// Size is the length of a bucket. Sizes compare from finest to coarsest.
type Size uint8

const (
	Minute Size = iota
	Quarter
	Hour
	Day
	Week // ISO, from Monday
	Month
	Total
)

// Names are the sizes' names, by Size.
var Names = []string{"minute", "15m", "hour", "day", "week", "month", "total"}

func (s Size) String() string { return Names[s] }

// ParseSize returns the size with a name.
func ParseSize(name string) (Size, bool) {
	at := slices.Index(Names, name)
	return Size(at), at >= 0
}

// The bounds of the one Total bucket. They are the edge of a bucket of every size.
const (
	Dawn = -1 << 40
	Dusk = 1 << 40
)

var seconds = [...]int64{Minute: 60, Quarter: 900, Hour: 3600, Day: 86400}

// Calendar is the buckets of one zone.
type Calendar struct{ Zone *time.Location }

// Span returns the start and end of the bucket that holds t.
func (c Calendar) Span(size Size, t int64) (start, end int64) {
	switch {
	case size == Total:
		return Dawn, Dusk
	case t <= Dawn || t >= Dusk:
		return t, t
	case size <= Day && c.Zone == time.UTC:
		start = t - mod(t, seconds[size])
		return start, start + seconds[size]
	case size < Day:
		return c.clockSpan(seconds[size], t)
	}
	local := c.Time(t)
	year, month, day := local.Date()
	months, days := time.Month(0), 1
	switch size {
	case Week:
		day, days = day-(int(local.Weekday())+6)%7, 7
	case Month:
		day, months, days = 1, 1, 0
	}
	start, end = c.Midnight(year, month, day), c.Midnight(year, month+months, day+days)
	if t >= end { // the clock was put back across midnight
		return end, c.Midnight(year, month+2*months, day+2*days)
	}
	return start, end
}

// clockSpan follows the local clock. A change of offset inside a bucket cuts it in two.
func (c Calendar) clockSpan(length, t int64) (start, end int64) {
	offset := c.offset(t)
	start = t - mod(t+offset, length)
	end = start + length
	from, until := c.Time(t).ZoneBounds()
	if c.offset(start) != offset {
		start = from.Unix()
	}
	if c.offset(end-1) != offset {
		end = until.Unix()
	}
	return start, end
}

// Midnight returns the first instant of a date, even if the clock skips or repeats 00:00.
func (c Calendar) Midnight(year int, month time.Month, day int) int64 {
	wall := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()
	before, after := c.offset(wall-86400), c.offset(wall+86400)
	if t := wall - before; c.offset(t) == before {
		return t
	}
	if t := wall - after; c.offset(t) == after {
		return t
	}
	skip, _ := c.Time(wall - before).ZoneBounds()
	return skip.Unix()
}

// Floor returns the start of the bucket that holds t.
func (c Calendar) Floor(size Size, t int64) int64 {
	if t >= Dusk {
		return t
	}
	start, _ := c.Span(size, t)
	return start
}

// Ceil returns the first start of a bucket that is not before t.
func (c Calendar) Ceil(size Size, t int64) int64 {
	if start, end := c.Span(size, t); start != t {
		return end
	}
	return t
}

// Time returns t in the calendar's zone.
func (c Calendar) Time(t int64) time.Time { return time.Unix(t, 0).In(c.Zone) }

func (c Calendar) offset(t int64) int64 {
	_, offset := c.Time(t).Zone()
	return int64(offset)
}

func mod(a, b int64) int64 { return (a%b + b) % b }

var layouts = [...]string{Minute: clockLayout, Quarter: clockLayout, Hour: clockLayout, Day: "2006-01-02", Week: "2006-W01", Month: "2006-01", Total: ""}

const clockLayout = "2006-01-02T15:04Z"

// NameLen returns the length of every name that AppendName gives for a size.
func NameLen(size Size) int {
	if size == Total {
		return len(Names[size])
	}
	return len(Names[size]) + 1 + len(layouts[size])
}

// AppendName appends a bucket's name, such as hour/2026-12-01T05:00Z or week/2026-W49.
func (c Calendar) AppendName(dst []byte, size Size, start int64) []byte {
	dst = append(dst, Names[size]...)
	switch size {
	case Total:
		return dst
	case Week:
		year, week := c.Time(start).ISOWeek()
		return fmt.Appendf(dst, "/%04d-W%02d", year, week)
	case Day, Month:
		return c.Time(start).AppendFormat(append(dst, '/'), layouts[size])
	}
	// RFC 3339 has a fast path.
	dst = time.Unix(start, 0).UTC().AppendFormat(append(dst, '/'), time.RFC3339)
	return append(dst[:len(dst)-len(":00Z")], 'Z')
}

// ParseName returns the start of the bucket whose name row starts with.
func (c Calendar) ParseName(size Size, row string) (start int64, ok bool) {
	if len(row) < NameLen(size) {
		return 0, false
	}
	name := row[:NameLen(size)]
	var formatted [32]byte
	start = c.StartOf(size, append(formatted[:0], name...))
	return start, string(c.AppendName(formatted[:0], size, c.Floor(size, start))) == name
}

// StartOf is ParseName for a row that is known to start with a name.
func (c Calendar) StartOf(size Size, row []byte) int64 {
	if size == Total {
		return Dawn
	}
	field := func(from, to int) (n int) {
		for _, digit := range row[len(Names[size])+1:][from:to] {
			n = 10*n + int(digit-'0')
		}
		return n
	}
	switch size {
	case Month:
		return c.Midnight(field(0, 4), time.Month(field(5, 7)), 1)
	case Week: // 4 January is always in week 1
		weekday := time.Date(field(0, 4), 1, 4, 0, 0, 0, 0, time.UTC).Weekday()
		return c.Midnight(field(0, 4), 1, 4-(int(weekday)+6)%7+7*(field(6, 8)-1))
	case Day:
		return c.Midnight(field(0, 4), time.Month(field(5, 7)), field(8, 10))
	}
	return time.Date(field(0, 4), time.Month(field(5, 7)), field(8, 10), field(11, 13), field(14, 16), 0, 0, time.UTC).Unix()
}
