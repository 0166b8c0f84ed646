package growth

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// Buckets asks for one counter of five by the hour, for each of a few values of the second field.
// Every group has an event in every hour.
func Buckets(ctx context.Context, r *rig.Rig) error {
	const kind, hours, asked = "filtered series", 48, 3
	const rollup = "  sales: {stream: " + workload.Stream + ", by: [shop, country], every: [hour], " +
		"counters: {events: {}, a: {sum: a}, b: {sum: b}, c: {sum: c}, d: {sum: d}}}\n"
	countries := workload.Countries
	groups := max(len(countries), r.Groups/10)
	return compare(r, hours, "buckets", []string{kind}, func(t *trial) error {
		series := map[string]totals{}
		for _, country := range countries {
			series[country] = totals{}
		}
		if err := t.prepare(ctx, rollup, groups*t.size, func(i int) string {
			at, group, a := timeText(time.Duration(i/groups)*time.Hour), i%groups, 1+t.draw(i, 1000)
			country := countries[group%len(countries)]
			series[country][at] += int64(a)
			return fmt.Sprintf(`{"time":%q,"shop":"s%d","country":%q,"a":%d,"b":%d,"c":%d,"d":%d}`, at, group/len(countries), country, a, a+1, a+2, a+3)
		}); err != nil {
			return err
		}
		if err := t.load(ctx); err != nil {
			return err
		}
		return t.measure(ctx, kind, func() error {
			for _, country := range countries[:asked] {
				if err := t.query(ctx, &v1.QueryRequest{
					Rollup: "sales", Counters: []string{"a"}, Every: "hour", From: timeText(0), To: timeText(time.Duration(t.size) * time.Hour),
					Where: map[string]*structpb.Value{"country": structpb.NewStringValue(country)},
				}, series[country]); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
