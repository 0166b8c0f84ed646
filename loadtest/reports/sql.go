package reports

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"counterd/loadtest/peers"
)

// database asks a peer in SQL.
func database(s *peers.Session) system {
	return system{s.Name, func(_ context.Context, q query) ([]row, time.Duration, error) {
		lines, elapsed, err := s.Query(q.sql(s.Database))
		rows := make([]row, len(lines))
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i], err = q.parseColumns(lines[i])
		}
		return rows, elapsed, err
	}}
}

// sql reads the daily rows unless the report is by hour.
func (q query) sql(d peers.Database) string {
	first := int(start.Unix()) / int(day.Seconds())
	table, bucket, from, to := "daily", "day", first+q.from, first+q.to
	values := "sum(events), sum(clicks), sum(spend)"
	switch {
	case slices.Contains(q.groupBy, hour):
		table, bucket, from, to = "hourly", "hour", 24*from, 24*to
	case q.topBy == reach:
		table, values = "reach", d.Reach
	}
	var names []string
	for _, f := range q.groupBy {
		names = append(names, f.name)
	}
	by := strings.Join(names, ", ")
	sql := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s >= %d AND %[4]s < %[6]d", by, values, table, bucket, from, to)
	if q.where != nil {
		sql += fmt.Sprintf(" AND %s = %s", q.where.name, d.Literal(q.where.name, q.where.text(q.equals)))
	}
	if q.topBy == "" {
		return fmt.Sprintf("%s GROUP BY %s ORDER BY %[2]s", sql, by)
	}
	column := len(names) + slices.Index(q.counters(), q.topBy) + 1
	return fmt.Sprintf("%s GROUP BY %s ORDER BY %d DESC LIMIT %d", sql, by, column, topRows)
}

func (q query) parseColumns(columns []string) (row, error) {
	if want := len(q.groupBy) + len(q.counters()); len(columns) != want {
		return row{}, fmt.Errorf("the row %q does not have %d columns", columns, want)
	}
	group := slices.Clone(columns[:len(q.groupBy)])
	if i := slices.Index(q.groupBy, hour); i >= 0 {
		hours, err := strconv.ParseInt(group[i], 10, 64)
		if err != nil {
			return row{}, err
		}
		group[i] = hourName(time.Unix(hours*3600, 0))
	}
	parsed := row{group: groupName(group)}
	for _, text := range columns[len(group):] {
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return row{}, err
		}
		parsed.values = append(parsed.values, value)
	}
	return parsed, nil
}
