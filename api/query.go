package api

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest/kafka"
)

// Query implements CounterService.
func (s *CounterService) Query(ctx context.Context, request *v1.QueryRequest) (*v1.QueryResponse, error) {
	q, err := readQuery(request)
	if err != nil {
		return nil, err
	}
	stream, err := streamOf(s.Engine, request.Rollup)
	if err != nil {
		return nil, err
	}
	if request.Wait || len(request.WaitFor) > 0 {
		if err := s.Sources.Wait(ctx, []string{stream}, request.Wait, request.WaitFor); err != nil {
			return nil, err
		}
	}
	// Taken before the view, so the rows are at least as complete as the reply claims.
	progress := s.Sources.Progress(stream)
	result, err := s.Queries.Run(ctx, s.Engine, q)
	if err != nil {
		return nil, err
	}
	reply := &v1.QueryResponse{
		Rows: describeRows(result), From: formatTime(result.From), To: formatTime(result.To), NextPageToken: result.NextPageToken,
		Gaps: describeGaps(result, progress.Losses), Lag: progress.Lag, LagKnown: progress.LagKnown, Reached: progress.Reached,
	}
	for _, counter := range result.Counters {
		reply.Counters = append(reply.Counters, counter.Name)
	}
	return reply, nil
}

func streamOf(e *engine.Engine, name string) (string, error) {
	view, err := e.View()
	if err != nil {
		return "", err
	}
	defer view.Close()
	rollup, _, err := rollup.Find(view, name)
	if err != nil {
		return "", err
	}
	return rollup.Def.Stream, nil
}

func readQuery(request *v1.QueryRequest) (query.Query, error) {
	q := query.Query{
		Rollup: request.Rollup, Counters: request.Counters, GroupBy: request.GroupBy, Where: map[string][]*string{},
		From: request.From, To: request.To, Every: request.Every, Zone: request.Zone,
		OrderBy: request.OrderBy, Limit: int(request.Limit), Fill: request.Fill, PageToken: request.PageToken,
	}
	for field, value := range request.Where {
		values := []*structpb.Value{value}
		if list := value.GetListValue(); list != nil {
			values = list.Values
		}
		texts := make([]*string, len(values))
		for i, value := range values {
			var err error
			if texts[i], err = readWhereValue(value); err != nil {
				return q, fmt.Errorf("where %.100q: %w", field, err)
			}
		}
		q.Where[field] = texts
	}
	return q, nil
}

// readWhereValue returns a value's text, or nil for the missing value.
func readWhereValue(value *structpb.Value) (*string, error) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_NullValue, nil: // grpcurl sends null as a value of no kind
		return nil, nil
	case *structpb.Value_StringValue:
		return &kind.StringValue, nil
	case *structpb.Value_BoolValue:
		return new(strconv.FormatBool(kind.BoolValue)), nil
	case *structpb.Value_NumberValue:
		// It has been through a float, which keeps the spelling of no other number.
		if n := kind.NumberValue; n == math.Trunc(n) && math.Abs(n) < 1<<53 {
			return new(strconv.FormatInt(int64(n), 10)), nil
		}
		return nil, fault.Invalid.Errorf("write a number that is not whole, or is past 2^53, as a string, spelt as in the events")
	}
	return nil, fault.Invalid.Errorf("expected a value, null, or a list of those")
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

// describeRows lets rows share their times and groups, so the rows must not be changed.
func describeRows(result *query.Result) []*v1.QueryRow {
	rows := newMessages[v1.QueryRow](len(result.Rows))
	groups := groupMaps{fields: result.GroupBy}
	if result.Series && len(rows) > 0 && !result.Rows[0].Time.Equal(result.Rows[len(rows)-1].Time) {
		groups.made = map[string]map[string]string{}
	}
	for i, row := range result.Rows {
		out := rows[i]
		if i > 0 && row.Time.Equal(result.Rows[i-1].Time) {
			out.Time = rows[i-1].Time
		} else if result.Series {
			out.Time = new(formatTime(row.Time))
		}
		out.Group = groups.describe(row.Group)
		out.Values = make(map[string]string, len(row.Values))
		for counter, figure := range row.Values {
			name := result.Counters[counter].Name
			if figure.Valid {
				out.Values[name] = figure.String()
			}
			if figure.Estimated {
				out.Estimated = append(out.Estimated, name)
			}
		}
	}
	return rows
}

// groupMaps turns groups into maps, which cost more than all else in a row.
type groupMaps struct {
	fields []string
	// made is nil unless the rows span buckets: a group occurs once in each.
	made map[string]map[string]string
	key  []byte
}

func (g *groupMaps) describe(group []rules.GroupValue) map[string]string {
	g.key = g.key[:0]
	for field, value := range group {
		if !value.Missing {
			g.key = binary.AppendUvarint(binary.AppendUvarint(g.key, uint64(field)), uint64(len(value.Text)))
			g.key = append(g.key, value.Text...)
		}
	}
	described, ok := g.made[string(g.key)]
	if ok || len(g.key) == 0 {
		return described
	}
	described = make(map[string]string, len(group))
	for field, value := range group {
		if !value.Missing {
			described[g.fields[field]] = value.Text
		}
	}
	if g.made != nil {
		g.made[string(g.key)] = described
	}
	return described
}

func describeGaps(result *query.Result, losses []kafka.GapReport) (gaps []*v1.Gap) {
	for _, gap := range result.Gaps {
		described := &v1.Gap{Kind: gap.Kind, Counter: gap.Counter, Message: gap.Message}
		if gap.Events > 0 {
			described.Events = &gap.Events
		}
		gaps = append(gaps, described)
	}
	gaps = append(gaps, describeLosses(losses, result.Asked)...)
	if result.Rollup.Retired {
		gaps = append(gaps, &v1.Gap{Kind: "rollup_removed", Message: "the rollup has left the config, and counts no new events"})
	}
	return gaps
}
