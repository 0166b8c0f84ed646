package event

import (
	"errors"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	const ten = 1740823200_000 // 2025-03-01T10:00:00Z
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int64{
		"2025-03-01T10:00:00Z": ten, "2025-03-01t10:00:00.5z": ten + 500, "2025-03-01T10:00:00,123456789Z": ten + 123,
		"2025-03-01T11:00:00+0100": ten, "2025-03-01T15:30+05:30": ten, "2025-03-01 05:00:00-05": ten,
		"2025-03-01 10:00:00 UTC": ten, "2025-03-01 11:00:00 +0100 CET": ten, "2025-03-01T11:00:00+01:00[Europe/Berlin]": ten,
		"2025-03-01 11:00": ten, "2025/3/1 11:00:00": ten, "2025-03-01": ten - 11*3600_000, " 2025-03-01T10:00:00Z ": ten,
		"20250301T100000Z": ten, "Sat, 01 Mar 2025 10:00:00 GMT": ten, "2025-03-01T09:59:60Z": ten - 1000,
		"1740823200": ten, "1740823200.5": ten + 500, "1740823200000": ten, "1740823200000000": ten, "1740823200000000000": ten, "1.7408232E9": ten,
	} {
		if got, err := ParseTime([]byte(text), berlin); got != want || err != nil {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]error{
		"": ErrTimeSyntax, "03/01/2025": ErrTimeSyntax, "2025-02-29": ErrTimeSyntax, "2025-03-01T24:00:00Z": ErrTimeSyntax,
		"2025-03-01 13:00 PM": ErrTimeSyntax, "2025-03-01 10:00 IST": ErrTimeZone, "-5": ErrTimeSyntax, "99999999999999999999": ErrTimeSyntax,
		"0": ErrEpochEarly, "20250301": ErrEpochEarly,
	} {
		if got, err := ParseTime([]byte(text), time.UTC); !errors.Is(err, want) {
			t.Errorf("%q gives %d, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"2024-02-29T23:59:59.999-08:00", "0000-01-01T00:00:00Z", "9999-12-31T00:00:00Z", "2100-03-01T00:00:00Z", "17408232.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTime([]byte(text), time.UTC)
		parser := TimeParser{Zone: time.UTC}
		if len(text) > 19 {
			_, _ = parser.Parse([]byte(text[:17] + "07" + text[19:]))
		}
		if cached, cachedErr := parser.Parse([]byte(text)); cached != got || (cachedErr == nil) != (err == nil) {
			t.Fatalf("%q gives %d, %v after another time in its minute, and %d, %v alone", text, cached, cachedErr, got, err)
		}
		// Go also accepts an offset of 24 hours or 60 minutes.
		if want, strict := time.Parse(time.RFC3339, text); strict == nil && (err == nil && got != want.UnixMilli() || err != nil && text[len(text)-1] == 'Z') {
			t.Fatalf("%q gives %d, %v; want %d", text, got, err, want.UnixMilli())
		}
	})
}
