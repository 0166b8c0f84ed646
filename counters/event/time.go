package event

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"counterd/base/clock"
	"counterd/counters/bucket"
)

// Errors of [ParseTime].
var (
	ErrTimeSyntax = errors.New("is not a time in RFC 3339 or an epoch number")
	ErrEpochEarly = errors.New("as an epoch number is before 2000")
	ErrTimeZone   = errors.New("names a zone that is unknown or ambiguous")
)

// ParseTime returns the Unix milliseconds of a time in RFC 3339, one of its
// looser variants, a format that names the month, or an epoch number whose
// size tells its unit. A time that names no zone is in zone.
func ParseTime(text []byte, zone *time.Location) (int64, error) {
	return (&TimeParser{Zone: zone}).parse(text)
}

// TimeParser is [ParseTime] for times that mostly fall in the same minute as the one before.
type TimeParser struct {
	Zone *time.Location
	// DateOnly is set if the last text had neither a time of day nor a zone. It reads as the day's start in Zone.
	DateOnly bool
	// minute and suffix cache the text before and after the seconds of the last time parsed.
	minute [16]byte
	suffix []byte
	start  int64
}

// Parse returns what [ParseTime] does.
func (p *TimeParser) Parse(text []byte) (int64, error) {
	p.DateOnly = false
	if len(text) < 19 || text[13] != ':' || text[16] != ':' || text[17]-'0' > 5 || text[18]-'0' > 9 {
		return p.parse(text)
	}
	ms, suffix := fraction(text[19:])
	ms += (int64(text[17]-'0')*10 + int64(text[18]-'0')) * 1000
	if [16]byte(text) == p.minute && string(suffix) == string(p.suffix) {
		return p.start + ms, nil
	}
	var t localTime
	if !t.readYearFirst(text) {
		return p.parse(text)
	}
	full, err := p.instant(&t)
	if err != nil {
		return p.parse(text)
	}
	p.minute, p.suffix, p.start = [16]byte(text), append(p.suffix[:0], suffix...), full-ms
	return full, nil
}

func (p *TimeParser) parse(text []byte) (int64, error) {
	var t localTime
	if t.readYearFirst(text) {
		if ms, err := p.instant(&t); err == nil || len(unwrapTime(text)) == len(text) {
			return ms, err
		}
	}
	if ms, ok := parseEpoch(text); ok {
		if ms == 0 {
			return 0, ErrEpochEarly
		}
		return ms, nil
	}
	if inner := unwrapTime(text); len(inner) < len(text) {
		return p.parse(inner)
	}
	if t.readNamedMonth(text) {
		return p.instant(&t)
	}
	for _, layout := range [...]string{"20060102T150405Z0700", "20060102T150405"} {
		if t, err := time.ParseInLocation(layout, string(text), p.Zone); err == nil {
			return t.UnixMilli(), nil
		}
	}
	return 0, ErrTimeSyntax
}

// unwrapTime removes white space, the brackets of an access log, and .NET's
// /Date(…)/, whose number is in UTC whatever offset follows it.
func unwrapTime(text []byte) []byte {
	text = bytes.TrimSpace(text)
	if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' && bytes.Count(text, []byte("[")) == 1 {
		return text[1 : len(text)-1]
	}
	if inner, ok := bytes.CutPrefix(text, []byte("/Date(")); ok && bytes.HasSuffix(inner, []byte(")/")) {
		if end := bytes.IndexAny(inner, "+-)"); end > 0 && inner[0]-'0' <= 9 {
			return inner[:end]
		}
	}
	return text
}

// instant returns a local time's Unix milliseconds.
func (p *TimeParser) instant(t *localTime) (int64, error) {
	if t.day < 1 || t.day > 28 && t.day > time.Date(t.year, time.Month(t.month)+1, 0, 0, 0, 0, 0, time.UTC).Day() {
		return 0, ErrTimeSyntax
	}
	wall := daysSince1970(t.year, t.month, t.day)*86400 + int64(t.seconds)
	switch p.DateOnly = !t.hasClock && len(t.zone) == 0; {
	case len(t.zone) == 1 && t.zone[0] == 'Z', len(t.zone) == 0 && p.Zone == time.UTC:
	case len(t.zone) > 0:
		offset, err := offsetOf(t.zone, wall, p.Zone)
		return (wall-offset)*1000 + t.millis, err
	case p.DateOnly:
		wall = bucket.Calendar{Zone: p.Zone}.Midnight(t.year, time.Month(t.month), t.day)
	default:
		wall = time.Date(t.year, time.Month(t.month), t.day, 0, 0, t.seconds, 0, p.Zone).Unix()
	}
	return wall*1000 + t.millis, nil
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
