package reports

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestRecount(t *testing.T) {
	const daySeconds = 24 * 3600
	var r recount
	r[13] = []event{
		{second: daySeconds - 1, campaign: 13, user: 1, cost: 1000},
		{second: daySeconds, campaign: 13, user: 1, cost: 1, country: 4, click: true},
		{second: daySeconds + 3600, campaign: 13, user: 1, cost: 20, device: 2},
		{second: 2 * daySeconds, campaign: 13, user: 2, cost: 2000},
	}
	r[0] = []event{{second: daySeconds + 3599, user: 1, cost: 300, country: 4}}
	const first, second = "2025-03-02T00:00:00Z", "2025-03-02T01:00:00Z"
	for i, want := range []map[string][]int64{
		{"c13": {2, 1, 21}, "c0": {1, 0, 300}},
		{first: {2, 1, 301}, second: {1, 0, 20}},
		{first: {2, 1, 301}},
		{first: {1, 1, 1}, second: {1, 0, 20}},
		{"DE/mobile": {2, 1, 301}, "US/tablet": {1, 0, 20}},
		{"c13": {1}, "c0": {1}},
	} {
		if got := r.answer(query{definitions[i], span{1, 2}}).groups; !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: got %v, want %v", definitions[i].name, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	// Campaign i has a reach of 10,000 less 100 i, and may be off by about 400.
	want := expected{query{definition: definition{topBy: reach}}, map[string][]int64{}}
	ranked := func(i int) row { return row{campaignName(i), []int64{int64(10_000 - 100*i)}} }
	for i := range 20 {
		want.groups[ranked(i).group] = ranked(i).values
	}
	for _, c := range []struct {
		last    []row // after the top nine
		failure string
	}{
		{[]row{ranked(9)}, ""},
		{[]row{{"c9", []int64{8800}}}, ""},
		{[]row{ranked(10)}, ""},
		{nil, "9 rows"},
		{[]row{ranked(9), ranked(10)}, "11 rows"},
		{[]row{ranked(8)}, "listed twice"},
		{[]row{{"c9", []int64{8700}}}, "want [9100]"},
		{[]row{{"c99", []int64{9100}}}, "want []"},
		{[]row{{"c9", []int64{9300}}}, "ranked too low"},
		{[]row{ranked(19)}, "left out"},
	} {
		var rows []row
		for i := range 9 {
			rows = append(rows, ranked(i))
		}
		err := want.check(append(rows, c.last...))
		if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("ending in %v: got %v, want %q", c.last, err, c.failure)
		}
	}

	exact := expected{groups: map[string][]int64{"US": {10_000, 900, 5}}}
	if exact.check([]row{{"US", []int64{10_001, 900, 5}}}) == nil {
		t.Error("a sum that is off by one passes")
	}
}
