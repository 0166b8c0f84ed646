package reports

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// counterd asks a server through its Query call. The time includes decoding the reply.
func counterd(s *rig.Server) system {
	return system{rig.Counterd, func(ctx context.Context, q query) ([]row, time.Duration, error) {
		request := q.request()
		started := time.Now()
		replied, err := s.QueryAll(ctx, request)
		elapsed := time.Since(started)
		rows := make([]row, len(replied))
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i], err = q.parseReply(replied[i])
		}
		return rows, elapsed, err
	}}
}

func (q query) request() *v1.QueryRequest {
	date := func(n int) string { return start.AddDate(0, 0, n).Format(time.DateOnly) }
	request := &v1.QueryRequest{Rollup: "delivery", Counters: q.counters(), From: date(q.from), To: date(q.to)}
	for _, f := range q.groupBy {
		if f == hour {
			request.Every = "hour"
		} else {
			request.GroupBy = append(request.GroupBy, f.name)
		}
	}
	if q.where != nil {
		request.Where = map[string]*structpb.Value{q.where.name: structpb.NewStringValue(q.where.text(q.equals))}
	}
	if q.topBy != "" {
		request.OrderBy, request.Limit = q.topBy, topRows
	}
	if q.topBy == reach {
		request.Rollup = "audience"
	}
	return request
}

func (q query) parseReply(replied *v1.QueryRow) (row, error) {
	var group []string
	for _, f := range q.groupBy {
		if f == hour {
			group = append(group, replied.GetTime())
		} else {
			group = append(group, replied.Group[f.name])
		}
	}
	parsed := row{group: groupName(group)}
	for _, counter := range q.counters() {
		value, err := workload.ParseValue(counter, replied.Values[counter])
		if err != nil {
			return row{}, err
		}
		parsed.values = append(parsed.values, value)
	}
	return parsed, nil
}
