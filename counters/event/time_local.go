package event

import (
	"bytes"
	"time"
)

// localTime is a time as it is written, before its zone is looked up.
type localTime struct {
	year, month, day int
	// seconds and millis are since midnight.
	seconds  int
	millis   int64
	hasClock bool
	zone     []byte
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

// yearOf reads the first four bytes, and returns -1 unless they are digits.
func yearOf(text []byte) (year int) {
	for _, c := range text[:4] {
		if c-'0' > 9 {
			return -1
		}
		year = year*10 + int(c-'0')
	}
	return year
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isDigit(c byte) bool { return c-'0' <= 9 }

// prefixLen returns how many of text's first bytes pass a test.
func prefixLen(text []byte, passes func(byte) bool) (n int) {
	for n < len(text) && passes(text[n]) {
		n++
	}
	return n
}

// readYearFirst reads a date in numbers, then optionally a time of day. The rest is the zone.
func (t *localTime) readYearFirst(text []byte) (ok bool) {
	if len(text) < 8 || text[4] != '-' && text[4] != '/' {
		return false
	}
	var rest []byte
	t.year = yearOf(text)
	if t.month, rest = number(text[5:]); t.year < 0 || t.month < 1 || t.month > 12 || len(rest) == 0 || rest[0] != text[4] {
		return false
	}
	if t.day, rest = number(rest[1:]); len(rest) > 1 && (rest[0]|0x20 == 't' || rest[0] == ' ') {
		if rest = t.readClock(rest[1:]); !t.hasClock {
			return false
		}
	}
	t.zone = rest
	return true
}

// readClock reads H:MM, with optional seconds and AM or PM, and sets hasClock if it can.
func (t *localTime) readClock(text []byte) (rest []byte) {
	hour, rest := number(text)
	if hour < 0 || hour > 23 || len(rest) == 0 || rest[0] != ':' {
		return nil
	}
	var minute, second int
	if minute, rest = number(rest[1:]); len(rest) > 0 && rest[0] == ':' {
		second, rest = number(rest[1:])
		t.millis, rest = fraction(rest)
	}
	if minute < 0 || minute > 59 || second < 0 || second > 60 {
		return nil
	}
	if len(rest) > 1 {
		// Java and browsers put a narrow space before AM and PM.
		half := bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte(" ")), []byte("\u202f"))
		if prefixLen(half, isLetter) == 2 && half[1]|0x20 == 'm' && (half[0]|0x20 == 'a' || half[0]|0x20 == 'p') {
			if hour > 12 {
				return nil
			}
			if hour, rest = hour%12, half[2:]; half[0]|0x20 == 'p' {
				hour += 12
			}
		}
	}
	t.seconds, t.hasClock = hour*3600+minute*60+min(second, 59), true // a leap second belongs to its own minute
	return rest
}

// readNamedMonth reads a time whose month is an English word. The day and a year
// of four digits cannot then be mistaken, so the parts may come in any order.
func (t *localTime) readNamedMonth(text []byte) (ok bool) {
	*t = localTime{}
	zoneAt := -1
	for rest := text; len(rest) > 0; {
		letters, digits := prefixLen(rest, isLetter), prefixLen(rest, isDigit)
		switch c := rest[0]; {
		case c == ' ' || c == ',' || !t.hasClock && (c == '/' || c == '-' || c == ':'):
			rest = rest[1:]
		case digits == 4 && t.year == 0:
			t.year, rest = yearOf(rest), rest[4:]
		case digits > 0 && digits < len(rest) && rest[digits] == ':' && !t.hasClock:
			if rest = t.readClock(rest); !t.hasClock {
				return false
			}
		case digits > 0 && digits <= 2 && t.day == 0:
			t.day, rest = number(rest)
		case t.month == 0 && letters > 0:
			if t.month = monthNamed(rest[:letters]); t.month == 0 && !isWeekday(rest[:letters]) {
				return false
			}
			rest = rest[letters:]
		case digits > 0 || !t.hasClock:
			return false
		default: // the zone, which only the year may follow
			if zoneAt < 0 {
				zoneAt = len(text) - len(rest)
			}
			rest = rest[prefixLen(rest, func(c byte) bool { return c != ' ' }):]
			t.zone = text[zoneAt : len(text)-len(rest)]
		}
	}
	return t.year > 0 && t.month > 0
}

// matchesName reports whether word is a name or its first three letters.
func matchesName(word []byte, name string) bool {
	return len(word) >= 3 && word[0]|0x20 == name[0]|0x20 && (bytes.EqualFold(word, []byte(name[:3])) || bytes.EqualFold(word, []byte(name)))
}

func monthNamed(word []byte) int {
	for month := time.January; month <= time.December; month++ {
		if matchesName(word, month.String()) {
			return int(month)
		}
	}
	return 0
}

func isWeekday(word []byte) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if matchesName(word, day.String()) {
			return true
		}
	}
	return false
}
