package event

import (
	"bytes"
	"sync"
	"time"
)

// abbreviations holds minutes east of UTC. It leaves out those that several
// regions use for different offsets, such as AST, CST, CDT, GST, IST and SST.
// PST is also the Philippines', which a stream's zone can say.
var abbreviations = map[string]int64{
	"HST": -600, "HDT": -540, "AKST": -540, "AKDT": -480, "PST": -480, "PDT": -420, "MST": -420, "MDT": -360,
	"EST": -300, "EDT": -240, "NST": -210, "NDT": -150, "BRT": -180,
	"WET": 0, "WEST": 60, "BST": 60, "CET": 60, "CEST": 120, "EET": 120, "EEST": 180, "MSK": 180, "IDT": 180,
	"WAT": 60, "CAT": 120, "SAST": 120, "EAT": 180,
	"PKT": 300, "WIB": 420, "WITA": 480, "WIT": 540, "HKT": 480, "SGT": 480, "JST": 540, "KST": 540,
	"AWST": 480, "ACST": 570, "ACDT": 630, "AEST": 600, "AEDT": 660, "NZST": 720, "NZDT": 780,
}

// offsetOf returns the seconds east of UTC that the end of a time stands for. wall
// is the time read as UTC, and home is the zone whose abbreviations come first.
func offsetOf(text []byte, wall int64, home *time.Location) (int64, error) {
	text = bytes.TrimPrefix(text, []byte(" "))
	// RFC 9557 puts the zone's name, and other notes, in brackets. An offset before them decides.
	if at := bytes.IndexByte(text, '['); at >= 0 && text[len(text)-1] == ']' {
		if at == 0 {
			return offsetIn(text[1:bytes.IndexByte(text, ']')], wall)
		}
		text = text[:at]
	}
	letters := prefixLen(text, isLetter)
	switch name, rest := text[:letters], text[letters:]; {
	case letters == 0:
		return parseOffset(text)
	case isUTC(name) && len(rest) == 0:
		return 0, nil
	case isUTC(name):
		return parseOffset(bytes.TrimPrefix(rest, []byte(" ")))
	case len(rest) == 0:
		return offsetNamed(name, wall, home)
	case rest[0] == '/':
		return offsetIn(text, wall)
	}
	return 0, ErrTimeSyntax
}

func isUTC(name []byte) bool {
	for _, utc := range [...]string{"GMT", "UTC", "Z", "UT"} {
		if bytes.EqualFold(name, []byte(utc)) {
			return true
		}
	}
	return false
}

// parseOffset reads +H, +HH, +HHMM or +H:MM. The zone's name may follow, as Go and JavaScript print it.
func parseOffset(text []byte) (seconds int64, err error) {
	if len(text) < 2 || text[0] != '+' && text[0] != '-' {
		return 0, ErrTimeSyntax
	}
	hours, rest := number(text[1:])
	minutes := 0
	if len(rest) > 1 && (rest[0] == ':' || isDigit(rest[0]) && isDigit(rest[1])) {
		minutes, rest = number(bytes.TrimPrefix(rest, []byte(":")))
	}
	rest, _, _ = bytes.Cut(rest, []byte(" m=")) // Go's monotonic clock
	named := len(rest) > 2 && rest[0] == ' ' && (len(rest) <= 6 || rest[1] == '(' && rest[len(rest)-1] == ')')
	if hours < 0 || hours > 23 || minutes < 0 || minutes > 59 || len(rest) > 0 && !named {
		return 0, ErrTimeSyntax
	}
	if seconds = int64(hours*3600 + minutes*60); text[0] == '-' {
		seconds = -seconds
	}
	return seconds, nil
}

// offsetNamed returns an abbreviation's offset. It holds in any season: EST in July is still five hours west.
func offsetNamed(name []byte, wall int64, home *time.Location) (int64, error) {
	for _, days := range [...]int64{0, -91, 91, -182, 182} {
		if used, offset := time.Unix(wall+days*86400, 0).In(home).Zone(); used == string(name) {
			return int64(offset), nil
		}
	}
	if minutes, known := abbreviations[string(name)]; known {
		return minutes * 60, nil
	}
	return 0, ErrTimeZone
}

// zones caches loaded zones by name. Unknown names are not kept, so it stays small.
var zones sync.Map

// offsetIn returns the offset of an IANA zone, such as Europe/Paris, at a local time.
func offsetIn(name []byte, wall int64) (int64, error) {
	zone, cached := zones.Load(string(name))
	if !cached {
		// Local is the machine's zone, and a path with dots or double slashes can name one zone in endless ways.
		if len(name) == 0 || string(name) == "Local" || bytes.Contains(name, []byte(".")) || bytes.Contains(name, []byte("//")) {
			return 0, ErrTimeZone
		}
		loaded, err := time.LoadLocation(string(name))
		if err != nil {
			return 0, ErrTimeZone
		}
		zone, _ = zones.LoadOrStore(string(name), loaded)
	}
	return wall - time.Date(1970, time.January, 1+int(wall/86400), 0, 0, int(wall%86400), 0, zone.(*time.Location)).Unix(), nil
}
