package reports

import (
	"math/rand/v2"
	"strings"
	"time"

	"counterd/loadtest/workload"
)

// field is something that a report groups by or filters on. Its values are numbered from 0.
type field struct {
	name   string
	values int
	of     func(*event) int
	text   func(int) string
}

var (
	campaign = &field{"campaign", campaigns, func(e *event) int { return int(e.campaign) }, campaignName}
	country  = &field{"country", len(countries), func(e *event) int { return int(e.country) }, func(i int) string { return countries[i] }}
	device   = &field{"device", len(workload.Devices), func(e *event) int { return int(e.device) }, func(i int) string { return workload.Devices[i] }}
	hour     = &field{"hour", (days + 1) * 24, (*event).hour, func(i int) string { return hourName(start.Add(time.Duration(i) * time.Hour)) }}
)

func hourName(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// definition is a report without its range.
type definition struct {
	name    string
	groupBy []*field
	// If where is set, only the events count in which it has the value equals.
	where  *field
	equals int
	// If topBy is set, only the topRows groups with the most of that counter are listed.
	topBy string
}

const (
	topRows = 10
	reach   = "reach"
)

var definitions = []definition{
	{name: "top 10 campaigns by spend", groupBy: []*field{campaign}, topBy: workload.SpendCounter},
	{name: "the whole network by hour", groupBy: []*field{hour}},
	{name: "one country by hour", groupBy: []*field{hour}, where: country, equals: 4},
	{name: "one campaign by hour", groupBy: []*field{hour}, where: campaign, equals: 13},
	{name: "country by device", groupBy: []*field{country, device}},
	{name: "top 10 campaigns by reach", groupBy: []*field{campaign}, topBy: reach},
}

// counters names the values of each row.
func (d definition) counters() []string {
	if d.topBy == reach {
		return []string{reach}
	}
	return []string{"events", "clicks", workload.SpendCounter}
}

// span is a range of whole days after start. It includes from, and not to.
type span struct{ from, to int }

// spans returns every range of three weeks or more, in an order that depends only on the seed.
func spans(seed uint64) (all []span) {
	const shortest = 21
	for from := range days {
		for to := from + shortest; to <= days; to++ {
			all = append(all, span{from, to})
		}
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// query is one call of a report.
type query struct {
	definition
	span
}

// row is a line of an answer.
type row struct {
	group  string // see groupName
	values []int64
}

func groupName(values []string) string { return strings.Join(values, "/") }
