package event

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"
)

// Layout is a strftime layout.
type Layout struct {
	format string
	// dateOnly is set if it has neither a time of day nor a zone.
	dateOnly bool
	// Abbreviated is set if an abbreviation is all that it says of the zone.
	Abbreviated bool
}

// NewLayout returns a layout, and reports whether it is valid and has a year.
func NewLayout(format string) (l *Layout, valid bool) {
	var directives []byte
	for i := 0; i < len(format)-1; i++ {
		if format[i] == '%' {
			for i++; format[i] == ':' && i < len(format)-1; { // %:z
				i++
			}
			directives = append(directives, format[i])
		}
	}
	has := func(letters string) bool { return strings.ContainsAny(string(directives), letters) }
	sample := time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)
	back, err := timefmt.Parse(timefmt.Format(sample, format), format)
	return &Layout{format: format, dateOnly: !has("HkIlMSsTXRrc+zZ"), Abbreviated: has("Z+") && !has("zs")}, err == nil && back.Year() == sample.Year()
}

// ParseLayout is [TimeParser.Parse] for a time in a layout.
func (p *TimeParser) ParseLayout(text []byte, l *Layout) (int64, error) {
	p.DateOnly = false
	zone := p.Zone
	// Go takes an abbreviation that it does not know for UTC, and may start a day on the one before.
	if l.Abbreviated || l.dateOnly {
		zone = time.UTC
	}
	parsed, err := timefmt.ParseInLocation(string(text), l.format, zone)
	switch {
	case err != nil || l.overflowed(text, parsed):
		return 0, ErrTimeSyntax
	case l.Abbreviated:
		name, _ := parsed.Zone()
		offset, err := offsetOf([]byte(name), parsed.Unix(), p.Zone)
		return parsed.UnixMilli() - offset*1000, err
	case l.dateOnly && p.Zone == time.UTC:
		p.DateOnly = true
	case l.dateOnly:
		year, month, day := parsed.Date()
		return p.instant(&localTime{year: year, month: int(month), day: day})
	}
	return parsed.UnixMilli(), nil
}

// overflowed reports whether text names a day that its month lacks. The library takes 31 February for 3 March.
func (l *Layout) overflowed(text []byte, parsed time.Time) bool {
	day := parsed.Day()
	if day > 3 {
		return false
	}
	written := strconv.AppendInt(make([]byte, 0, 2), int64(parsed.AddDate(0, 0, -day).Day()+day), 10)
	n := bytes.Count(text, written)
	return n > 0 && n > bytes.Count(timefmt.AppendFormat(make([]byte, 0, 64), parsed, l.format), written)
}
