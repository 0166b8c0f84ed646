package event

import (
	"errors"
	"testing"
	"time"
)

func zoneNamed(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestTimesAsProgramsPrintThem(t *testing.T) {
	const ten = 1740823200_000 // 2025-03-01T10:00:00Z
	for program, texts := range map[string][]string{
		"Java": {"2025-03-01T10:00Z[UTC]", "2025-03-01T10:00:00Z[Europe/London]", "2025-03-01T15:30+05:30[Asia/Kolkata]", "2025-03-01 11:00:00.0",
			"Sat Mar 01 02:00:00 PST 2025", "Sat Mar 01 15:30:00 GMT+05:30 2025", "Mar 1, 2025, 11:00:00\u202fAM", "Sat, 1 Mar 2025 05:00:00 EST"},
		"Python": {"2025-03-01 10:00:00+00:00", "2025-03-01 11:00:00,000", "Sat Mar  1 11:00:00 2025", "2025-03-01 15:30:00 UTC+05:30"},
		"JavaScript": {"Sat Mar 01 2025 02:00:00 GMT-0800 (Pacific Standard Time)", "Sat Mar 01 2025 18:00:00 GMT+0800 (中国标准时间)", "Sat Mar 01 2025 13:00:00 GMT+0300",
			"2025-03-01T19:00:00+09:00[Asia/Tokyo][u-ca=japanese]", "2025-03-01T19:00:00[Asia/Tokyo]", "March 1, 2025 12:00 PM GMT+2"},
		"Go": {"2025-03-01 10:00:00 +0000 UTC m=+0.000012", "2025-03-01 13:00:00 +0300 +03", "2025-03-01 18:00:00 +0800 CST",
			"Sat Mar 01 10:00:00 +0000 2025", "Sat Mar  1 13:00:00 +03 2025"},
		".NET":     {"2025-03-01T11:00:00.0000000+01:00", "2025-03-01 10:00:00Z", "2025-03-01 11:00:00 +01:00", "/Date(1740823200000)/", "/Date(1740823200000-0800)/", "Saturday, March 1, 2025 11:00:00 AM"},
		"Postgres": {"2025-03-01 15:30:00+05:30", "2025-03-01 19:00:00.000 JST", "Sat Mar 01 02:00:00 2025 PST", "2025-03-01 05:00:00 America/New_York"},
		"logs":     {"01/Mar/2025:02:00:00 -0800", "[01/Mar/2025:10:00:00 +0000]", "2025/03/01 11:00:00", "[Sat Mar 01 11:00:00.000000 2025]", "01-Mar-2025 10:00:00 UTC"},
		"mail":     {"Sat, 1 Mar 2025 02:00:00 -0800 (PST)", "1 Mar 2025 10:00 UT"},
	} {
		parser := TimeParser{Zone: zoneNamed(t, "Europe/Berlin")}
		for _, text := range texts {
			for range 2 { // the second may come from the cache
				if got, err := parser.Parse([]byte(text)); got != ten || err != nil || parser.DateOnly {
					t.Errorf("%s: %q gives %v, %v", program, text, time.UnixMilli(got).UTC(), err)
				}
			}
		}
	}
	for _, text := range []string{"3/1/2025 10:00:00 AM", "01 Mar 25 10:00 GMT", "Mar 1 10:00:00", "Mar 2025", "30 Feb 2025", "1 Mar 2025 10:00 11:00", "1 Mar Apr 2025",
		"2025-03-01 10:00 GMT Summer Time", "2025-03-01 10:00 +100", "2025-03-01T10:00[Mars/Olympus]", "2025-03-01T10:00[Local]", "2025-03-01T10:00[]", "2025-03-01T10:00:00Z[UTC"} {
		if got, err := ParseTime([]byte(text), time.UTC); err == nil {
			t.Errorf("%q gives %v", text, time.UnixMilli(got).UTC())
		}
	}
}

func TestZoneAbbreviations(t *testing.T) {
	layout, _ := NewLayout("%Y-%m-%d %H:%M:%S %Z")
	for _, c := range []struct{ zone, text, want string }{
		{"UTC", "2025-03-01 20:00:00 PST", "2025-03-02T04:00:00Z"},
		{"UTC", "2025-07-01 12:00:00 CEST", "2025-07-01T10:00:00Z"},
		{"UTC", "2025-03-01 12:00:00 +03", "2025-03-01T09:00:00Z"},
		{"UTC", "2025-03-01 12:00:00 IST", ""},
		{"UTC", "2025-03-01 12:00:00 CST", ""},
		{"UTC", "2025-03-01 12:00:00 XYZ", ""},
		{"Europe/Paris", "2025-03-01 12:00:00 CST", ""},
		{"Europe/Paris", "2025-03-01 12:00:00 GMT", "2025-03-01T12:00:00Z"},
		{"Asia/Kolkata", "2025-03-01 12:00:00 IST", "2025-03-01T06:30:00Z"},
		{"Europe/Dublin", "2025-07-01 12:00:00 IST", "2025-07-01T11:00:00Z"},
		{"Asia/Shanghai", "2025-03-01 12:00:00 CST", "2025-03-01T04:00:00Z"},
		{"Asia/Manila", "2025-03-01 12:00:00 PST", "2025-03-01T04:00:00Z"},
		{"America/Chicago", "2025-07-01 12:00:00 CST", "2025-07-01T18:00:00Z"},
		// The hour that happens twice.
		{"America/Chicago", "2025-11-02 01:30:00 CDT", "2025-11-02T06:30:00Z"},
		{"America/Chicago", "2025-11-02 01:30:00 CST", "2025-11-02T07:30:00Z"},
	} {
		parser := TimeParser{Zone: zoneNamed(t, c.zone)}
		for how, parse := range map[string]func([]byte) (int64, error){
			"without a layout": parser.Parse,
			"with a layout":    func(text []byte) (int64, error) { return parser.ParseLayout(text, layout) },
		} {
			ms, err := parse([]byte(c.text))
			if got := time.UnixMilli(ms).UTC().Format(time.RFC3339); c.want == "" && !errors.Is(err, ErrTimeZone) || c.want != "" && (err != nil || got != c.want) {
				t.Errorf("%q in %s, %s, gives %s, %v; want %q", c.text, c.zone, how, got, err, c.want)
			}
		}
	}
}

func TestBareDates(t *testing.T) {
	parser := TimeParser{Zone: zoneNamed(t, "America/Santiago")} // where this day starts at 01:00
	for _, c := range []struct {
		layout, text string
		dateOnly     bool
	}{
		{"", "2025-09-07", true}, {"", "2025/9/7 ", true}, {"", "Sun Sep 07 2025", true}, {"", "7 September 2025", true},
		{"%d.%m.%Y", "07.09.2025", true}, {"%F %%H", "2025-09-07 %H", true},
		{"", "2025-09-07 01:00", false}, {"", "2025-09-07-04:00", false}, {"%F %H", "2025-09-07 01", false}, {"%F%:z", "2025-09-07-04:00", false}, {"%s", "1757217600", false},
	} {
		ms, err := parser.Parse([]byte(c.text))
		if layout, valid := NewLayout(c.layout); valid {
			ms, err = parser.ParseLayout([]byte(c.text), layout)
		}
		if got := time.UnixMilli(ms).UTC().Format(time.RFC3339); got != "2025-09-07T04:00:00Z" || err != nil || parser.DateOnly != c.dateOnly {
			t.Errorf("%q gives %s, %v, and DateOnly %v", c.text, got, err, parser.DateOnly)
		}
	}
}

func TestALayoutTakesNoDayThatItsMonthLacks(t *testing.T) {
	parser := TimeParser{Zone: time.UTC}
	for _, c := range []struct {
		layout, text string
		valid        bool
	}{
		{"%d/%m/%Y", "31/02/2025", false}, {"%d/%m/%Y", "29/02/2025", false}, {"%Y%m%d %H:%M", "20250431 10:31", false},
		{"%d/%m/%Y", "29/02/2024", true}, {"%d/%m/%Y %H:%M", "3/3/2031 10:31", true}, {"%F %T%z", "2025-03-02 10:30:30+05:30", true},
	} {
		layout, _ := NewLayout(c.layout)
		if _, err := parser.ParseLayout([]byte(c.text), layout); (err == nil) != c.valid {
			t.Errorf("%q gives the error %v", c.text, err)
		}
	}
}
