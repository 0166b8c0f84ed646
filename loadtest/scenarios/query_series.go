package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{
		Name: "query-series", Default: true, Attaches: true, Run: series,
		About: "a 30-day hourly series of one campaign, against GetCounters of the same cells",
	})
}

func series(ctx context.Context, r *rig.Rig) error {
	const measure, rival = "30-day hourly series", "GetCounters"
	const rollup, counter, campaign, hours = "campaigns", "impressions", "c0", 30 * 24
	events := r.Events / 4
	backlog, err := r.Stage(ctx, "", workload.Spec{Events: events, Step: hours * time.Hour / time.Duration(events)})
	if err != nil {
		return err
	}
	s, err := backlog.Load(ctx)
	if err != nil {
		return err
	}
	counts, reads := backlog.Recount.Counts(), &v1.GetCountersRequest{}
	var want []int64
	for hour := range time.Duration(hours) {
		cell := workload.Cell{Rollup: rollup, Row: workload.Hour.Row(backlog.Start.Add(hour*time.Hour), campaign), Counter: counter}
		reads.Counters = append(reads.Counters, getRequest(s, cell))
		want = append(want, s.Before(cell)+counts[cell])
	}
	request := &v1.QueryRequest{
		Rollup: s.Prefix + rollup, Counters: []string{counter}, Every: "hour", Fill: true,
		Where: whereCampaign(campaign),
		From:  workload.Day.Bucket(backlog.Start), To: workload.Day.Bucket(backlog.Start.Add(hours * time.Hour)),
	}
	query := func() error {
		response, err := s.Counters.Query(ctx, request)
		return sameValues(response.GetRows(), err, want, func(row *v1.QueryRow) int64 {
			value, _ := strconv.ParseInt(row.Values[counter], 10, 64) // a bad one differs
			return value
		})
	}
	get := func() error {
		response, err := s.Counters.GetCounters(ctx, reads)
		return sameValues(response.GetCounters(), err, want, (*v1.GetCounterResponse).GetValue)
	}
	if err := timeInTurn(ctx, r, s, measure, query, rival, get); err != nil {
		return err
	}
	r.Evaluate(report.Target{What: "time of a " + measure + " / " + rival, Of: rig.Ours(measure), Over: rig.Of(measure, rival), AtMost: 1})
	return nil
}

func whereCampaign(name string) map[string]*structpb.Value {
	return map[string]*structpb.Value{"campaign": structpb.NewStringValue(name)}
}

func sameValues[A any](answers []A, err error, want []int64, value func(A) int64) error {
	if err == nil && !slices.EqualFunc(answers, want, func(answer A, want int64) bool { return value(answer) == want }) {
		return fmt.Errorf("the %d values of the series differ from the recount's %d", len(answers), len(want))
	}
	return err
}
