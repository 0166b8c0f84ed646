package growth

import (
	"context"
	"fmt"
	"strings"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// Rollups imports the same two minutes of events into few and many rollups, each by the minute, hour and day.
// Events share rows only in a large batch, so it shows if more rollups make the batches small.
// The rollups take four fields in turn, so that both sizes have the same mix.
func Rollups(ctx context.Context, r *rig.Rig) error {
	const kind, rollups, fields, values = "import", 20, 4, 10_000
	events := r.Events / 10
	return compare(r, rollups, "rollups", []string{kind}, func(t *trial) error {
		var config strings.Builder
		for n := range t.size {
			fmt.Fprintf(&config, "  r%d: {stream: %s, by: [f%d], every: [minute, hour, day], counters: {events: {}}}\n", n, workload.Stream, n%fields)
		}
		byMinute, byValue := totals{}, [fields]totals{}
		for field := range byValue {
			byValue[field] = totals{}
		}
		if err := t.prepare(ctx, config.String(), events, func(i int) string {
			after := 2 * time.Minute / time.Duration(events) * time.Duration(i)
			byMinute[timeText(after.Truncate(time.Minute))]++
			event := fmt.Sprintf(`{"time":%q`, timeText(after))
			for field := range fields {
				value := fmt.Sprint("v", t.draw(i*fields+field, values))
				byValue[field][timeText(0)+value]++ // its hour and its day both begin then
				event += fmt.Sprintf(`,"f%d":%q`, field, value)
			}
			return event + "}"
		}); err != nil {
			return err
		}
		if err := t.measure(ctx, kind, func() error { return t.load(ctx) }); err != nil {
			return err
		}
		if err := t.server.Crash(ctx); err != nil {
			return err
		}
		for n := range t.size {
			for _, every := range []string{"minute", "hour", "day"} {
				request, want := &v1.QueryRequest{Rollup: fmt.Sprint("r", n), Counters: []string{"events"}, Every: every}, byMinute
				if every != "minute" {
					request.GroupBy, want = []string{fmt.Sprint("f", n%fields)}, byValue[n%fields]
				}
				if err := t.query(ctx, request, want); err != nil {
					return fmt.Errorf("%s by the %s: %w", request.Rollup, every, err)
				}
			}
		}
		return nil
	})
}
