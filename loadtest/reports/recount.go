package reports

import (
	"fmt"
	"math"
	"slices"

	"counterd/loadtest/workload"
)

// recount holds every event, by campaign, and answers a query by looping over them.
type recount [campaigns][]event

// add takes the events numbered from first up to end.
func (r *recount) add(g generator, first, end int) {
	for i := first; i < end; i++ {
		e := g.event(i)
		r[e.campaign] = append(r[e.campaign], e)
	}
}

// expected is the exact values of every group of a query, even those that a top 10 leaves out.
type expected struct {
	query
	groups map[string][]int64
}

func (r *recount) answer(q query) expected {
	type totals struct{ events, clicks, spend, reach int64 }
	size := 1
	for _, f := range q.groupBy {
		size *= f.values
	}
	groups := make([]totals, size)
	// One more than the last campaign that each user was seen in. Reach is only ever by campaign.
	seenIn := make([]uint16, workload.Users)
	for _, events := range r {
		for i := range events {
			e := &events[i]
			if e.hour() < 24*q.from || e.hour() >= 24*q.to || q.where != nil && q.where.of(e) != q.equals {
				continue
			}
			group := 0
			for _, f := range q.groupBy {
				group = group*f.values + f.of(e)
			}
			t := &groups[group]
			t.events++
			t.spend += int64(e.cost)
			if e.click {
				t.clicks++
			}
			if q.topBy == reach && seenIn[e.user] != e.campaign+1 {
				seenIn[e.user] = e.campaign + 1
				t.reach++
			}
		}
	}

	want := expected{q, map[string][]int64{}}
	for group, t := range groups {
		if t.events == 0 {
			continue
		}
		texts := make([]string, len(q.groupBy))
		for i, f := range slices.Backward(q.groupBy) {
			texts[i], group = f.text(group%f.values), group/f.values
		}
		values := []int64{t.events, t.clicks, t.spend}
		if q.topBy == reach {
			values = []int64{t.reach}
		}
		want.groups[groupName(texts)] = values
	}
	return want
}

// tolerance returns how far an answer's value may be from the true one.
func (e expected) tolerance(want int64) float64 {
	if e.topBy == reach {
		return workload.UniqueTolerance(want)
	}
	return 0
}

// check finds wrong, missing, extra and repeated rows, and a wrong ranking.
func (e expected) check(rows []row) error {
	count := len(e.groups)
	if e.topBy != "" {
		count = min(count, topRows)
	}
	if len(rows) != count {
		return fmt.Errorf("%d rows, want %d", len(rows), count)
	}
	listed := map[string]bool{}
	for _, row := range rows {
		if listed[row.group] {
			return fmt.Errorf("%s is listed twice", row.group)
		}
		listed[row.group] = true
		if want := e.groups[row.group]; !slices.EqualFunc(row.values, want, func(got, want int64) bool {
			return math.Abs(float64(got-want)) <= e.tolerance(want)
		}) {
			return fmt.Errorf("%s has %v, want %v", row.group, row.values, want)
		}
	}
	if e.topBy == "" {
		return nil
	}
	return e.checkRanking(rows, listed)
}

// checkRanking allows ties in any order, and any order that the error of estimates could give.
func (e expected) checkRanking(rows []row, listed map[string]bool) error {
	counter, least := slices.Index(e.counters(), e.topBy), int64(math.MaxInt64)
	for _, row := range rows {
		if row.values[counter] > least {
			return fmt.Errorf("%s is ranked too low", row.group)
		}
		least = row.values[counter]
	}
	for group, values := range e.groups {
		if want := values[counter]; !listed[group] && float64(want-least) > e.tolerance(want) {
			return fmt.Errorf("%s is left out, with %d against the last row's %d", group, want, least)
		}
	}
	return nil
}
