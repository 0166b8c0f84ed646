package api

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"counterd/counters/query"
	"counterd/counters/rules"
)

func TestRowsOfASeriesKeepTheirOwnGroupAndTime(t *testing.T) {
	missing := rules.GroupValue{Missing: true}
	groups := []struct {
		values []rules.GroupValue
		want   map[string]string
	}{
		{[]rules.GroupValue{{Text: "x"}, {Text: "y"}}, map[string]string{"a": "x", "b": "y"}},
		{[]rules.GroupValue{{Text: "xy"}, {}}, map[string]string{"a": "xy", "b": ""}},
		{[]rules.GroupValue{{Text: "xy"}, missing}, map[string]string{"a": "xy"}},
		{[]rules.GroupValue{missing, {Text: "xy"}}, map[string]string{"b": "xy"}},
		{[]rules.GroupValue{missing, missing}, nil},
	}
	times := []string{"2026-03-01T10:00:00Z", "2026-03-01T11:00:00Z", "2026-03-01T10:00:00Z"}
	result := &query.Result{Series: true, GroupBy: []string{"a", "b"}}
	for _, text := range times {
		at, _ := time.Parse(time.RFC3339, text)
		for _, group := range groups {
			result.Rows = append(result.Rows, query.Row{Time: at, Group: group.values})
		}
	}
	for i, row := range describeRows(result) {
		if at, group := times[i/len(groups)], groups[i%len(groups)].want; row.GetTime() != at || !maps.Equal(row.Group, group) {
			t.Errorf("row %d is %v, want %s and %v", i, row, at, group)
		}
	}
}

func BenchmarkDescribeRows(b *testing.B) {
	for _, groups := range []int{100, 1000, query.PageRows} {
		result := &query.Result{Series: true, GroupBy: []string{"campaign"}}
		for _, name := range []string{"clicks", "views", "cost"} {
			counter := new(rules.Counter)
			counter.Name = name
			result.Counters = append(result.Counters, counter)
		}
		for i := range query.PageRows {
			figure := query.Figure{Valid: true, Whole: true, Count: int64(i % 300)}
			result.Rows = append(result.Rows, query.Row{
				Time:   time.Unix(int64(i/groups)*3600, 0).UTC(),
				Group:  []rules.GroupValue{{Text: "campaign-" + strconv.Itoa(i%groups)}},
				Values: []query.Figure{figure, figure, figure},
			})
		}
		b.Run("groups="+strconv.Itoa(groups), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				describeRows(result)
			}
		})
	}
}
