package event

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"counterd/internal/clock"
)

// Errors of [ParseTime].
var (
	ErrTimeSyntax = errors.New("is not a time in RFC 3339 or an epoch number")
	ErrEpochEarly = errors.New("as an epoch number is before 2000")
)

// ParseTime returns the Unix milliseconds of a time in RFC 3339, one of its
// looser spellings, or an epoch number whose size tells its unit. A time that
// names no zone is in zone.
func ParseTime(text []byte, zone *time.Location) (int64, error) {
	if ms, ok := parseCalendar(text, zone); ok {
		return ms, nil
	}
	if ms, ok := parseEpoch(text); ok {
		if ms == 0 {
			return 0, ErrEpochEarly
		}
		return ms, nil
	}
	if trimmed := bytes.TrimSpace(text); len(trimmed) < len(text) {
		return ParseTime(trimmed, zone)
	}
	for _, layout := range []string{"20060102T150405Z0700", "20060102T150405", "Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 -0700"} {
		in := zone
		if layout[len(layout)-1] == 'T' {
			in = time.UTC
		}
		if t, err := time.ParseInLocation(layout, string(text), in); err == nil {
			return t.UnixMilli(), nil
		}
	}
	return 0, ErrTimeSyntax
}

// TimeParser is [ParseTime] for times that mostly fall in the same minute as the one before.
type TimeParser struct {
	Zone *time.Location
	// The last time was spelt as minute, its seconds, and then suffix.
	minute [16]byte
	suffix []byte
	start  int64
}

// Parse returns what [ParseTime] does.
func (p *TimeParser) Parse(text []byte) (int64, error) {
	if len(text) < 19 || text[13] != ':' || text[16] != ':' || text[17]-'0' > 5 || text[18]-'0' > 9 {
		return ParseTime(text, p.Zone)
	}
	ms, suffix := fraction(text[19:])
	ms += (int64(text[17]-'0')*10 + int64(text[18]-'0')) * 1000
	if [16]byte(text) == p.minute && string(suffix) == string(p.suffix) {
		return p.start + ms, nil
	}
	full, ok := parseCalendar(text, p.Zone)
	if !ok {
		return ParseTime(text, p.Zone)
	}
	p.minute, p.suffix, p.start = [16]byte(text), append(p.suffix[:0], suffix...), full-ms
	return full, nil
}

func parseEpoch(text []byte) (ms int64, ok bool) {
	var whole int64
	rest := text
	for len(rest) > 0 && rest[0]-'0' <= 9 && whole < 9e17 {
		whole, rest = whole*10+int64(rest[0]-'0'), rest[1:]
	}
	if len(rest) == len(text) {
		return 0, false
	}
	thousandths, rest := fraction(rest)
	if len(rest) > 0 {
		f, err := strconv.ParseFloat(string(text), 64)
		if rest[0]|0x20 != 'e' || err != nil || f >= 9e18 {
			return 0, false
		}
		whole, thousandths = int64(f), 0
	}
	if ms = clock.FromEpoch(whole); ms > whole { // it is in seconds
		ms += thousandths
	}
	return ms, true
}

// fraction reads an optional point and digits, as thousandths.
func fraction(text []byte) (thousandths int64, rest []byte) {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || text[1]-'0' > 9 {
		return 0, text
	}
	if len(text) > 4 && text[2]-'0' <= 9 && text[3]-'0' <= 9 && text[4]-'0' > 9 { // the usual milliseconds
		return int64(text[1]-'0')*100 + int64(text[2]-'0')*10 + int64(text[3]-'0'), text[4:]
	}
	i := 1
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		if i <= 3 {
			thousandths += int64(text[i]-'0') * [...]int64{0, 100, 10, 1}[i]
		}
	}
	return thousandths, text[i:]
}

// number reads one digit or two, and returns -1 if there are none.
func number(text []byte) (n int, rest []byte) {
	switch {
	case len(text) == 0 || text[0]-'0' > 9:
		return -1, text
	case len(text) == 1 || text[1]-'0' > 9:
		return int(text[0] - '0'), text[1:]
	}
	return int(text[0]-'0')*10 + int(text[1]-'0'), text[2:]
}

// parseCalendar reads a year-first date, then optionally a time of day and a zone.
func parseCalendar(text []byte, zone *time.Location) (ms int64, ok bool) {
	if len(text) < 8 || text[4] != '-' && text[4] != '/' {
		return 0, false
	}
	year := 0
	for _, c := range text[:4] {
		if c-'0' > 9 {
			return 0, false
		}
		year = year*10 + int(c-'0')
	}
	month, rest := number(text[5:])
	if month < 1 || month > 12 || len(rest) == 0 || rest[0] != text[4] {
		return 0, false
	}
	day, rest := number(rest[1:])
	if day < 1 || day > 28 && day > time.Date(year, time.Month(month)+1, 0, 0, 0, 0, 0, time.UTC).Day() {
		return 0, false
	}
	var hour, minute, second int
	if len(rest) > 1 && (rest[0]|0x20 == 't' || rest[0] == ' ') {
		if hour, rest = number(rest[1:]); hour < 0 || hour > 23 || len(rest) == 0 || rest[0] != ':' {
			return 0, false
		}
		if minute, rest = number(rest[1:]); len(rest) > 0 && rest[0] == ':' {
			second, rest = number(rest[1:])
			ms, rest = fraction(rest)
		}
		if minute < 0 || minute > 59 || second < 0 || second > 60 {
			return 0, false
		}
		second = min(second, 59) // a leap second belongs to its own minute
	}
	offset := 0
	switch {
	case len(rest) == 1 && rest[0]|0x20 == 'z':
	case len(rest) > 0:
		if offset, ok = parseOffset(rest); !ok {
			return 0, false
		}
	case zone != time.UTC:
		return time.Date(year, time.Month(month), day, hour, minute, second, 0, zone).UnixMilli() + ms, true
	}
	return (daysSince1970(year, month, day)*86400+int64(hour*3600+minute*60+second-offset))*1000 + ms, true
}

// daysSince1970 is several times as fast as time.Date. It counts years from
// March, so that the leap day comes last.
func daysSince1970(year, month, day int) int64 {
	y, m := uint32(year)+400, uint32(month)+9
	if m >= 12 {
		m -= 12
	} else {
		y--
	}
	return int64(y*365+y/4-y/100+y/400+(153*m+2)/5+uint32(day)) - 865566
}

// parseOffset reads UTC, GMT or Z, or +HH, +HHMM or +HH:MM with or without a
// zone's name after it, as seconds east.
func parseOffset(text []byte) (seconds int, ok bool) {
	text = bytes.TrimPrefix(text, []byte(" "))
	for _, name := range [...]string{"UTC", "GMT", "Z"} {
		if bytes.EqualFold(text, []byte(name)) {
			return 0, true
		}
	}
	if len(text) < 3 || text[0] != '+' && text[0] != '-' {
		return 0, false
	}
	hours, rest := number(text[1:])
	minutes := 0
	if len(rest) > 1 && (rest[0] == ':' || rest[0]-'0' <= 9) {
		minutes, rest = number(bytes.TrimPrefix(rest, []byte(":")))
	}
	named := len(rest) > 2 && (rest[0] == '[' && rest[len(rest)-1] == ']' || rest[0] == ' ' && len(rest) <= 6)
	if hours < 0 || hours > 23 || minutes < 0 || minutes > 59 || len(rest) > 0 && !named {
		return 0, false
	}
	if seconds = hours*3600 + minutes*60; text[0] == '-' {
		seconds = -seconds
	}
	return seconds, true
}
