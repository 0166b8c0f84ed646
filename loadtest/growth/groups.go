package growth

import (
	"context"
	"fmt"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// Groups pages through all of a day's groups, in two orders that are not the stored one.
func Groups(ctx context.Context, r *rig.Rig) error {
	const ranked, bySecond = "ranked pages", "pages by the second field"
	const rollup = "  visits: {stream: " + workload.Stream + ", by: [country, page], every: [day], counters: {points: {sum: points}}}\n"
	return compare(r, max(1, r.Groups/2), "groups", []string{ranked, bySecond}, func(t *trial) error {
		byBoth, byPage := totals{}, totals{}
		if err := t.prepare(ctx, rollup, t.size, func(i int) string {
			country, page, points := workload.Countries[i%len(workload.Countries)], fmt.Sprint("/p/", i), int64(1+t.draw(i, 1_000_000))
			byBoth[country+page] += points
			byPage[page] += points
			return fmt.Sprintf(`{"time":%q,"country":%q,"page":%q,"points":%d}`, timeText(0), country, page, points)
		}); err != nil {
			return err
		}
		if err := t.load(ctx); err != nil {
			return err
		}
		points := []string{"points"}
		if err := t.measure(ctx, ranked, func() error {
			return t.query(ctx, &v1.QueryRequest{Rollup: "visits", Counters: points, GroupBy: []string{"country", "page"}, OrderBy: "points"}, byBoth)
		}); err != nil {
			return err
		}
		return t.measure(ctx, bySecond, func() error {
			return t.query(ctx, &v1.QueryRequest{Rollup: "visits", Counters: points, GroupBy: []string{"page"}}, byPage)
		})
	})
}
