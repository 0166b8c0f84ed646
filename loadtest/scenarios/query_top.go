package scenarios

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{
		Name: "query-top", Default: true, Attaches: true, Run: top,
		About: "the top 10 of 100,000 groups, against a raw Pebble scan of their cells",
	})
}

func top(ctx context.Context, r *rig.Rig) error {
	const rollup, counter, rawScan = "creatives", "impressions", "raw Pebble scan"
	measure := fmt.Sprintf("top 10 of %s groups", report.Number(float64(r.Groups)))
	// Ten events for each ad leave almost none out. They fall on one day: a day of
	// its own, since an operator's server holds other ads from other scenarios.
	events := 10 * r.Groups
	spec := workload.Spec{Keys: workload.Wide, Ads: r.Groups, Events: events, Step: time.Hour / time.Duration(events), DaysEarlier: 100}
	backlog, err := r.Stage(ctx, "", spec)
	if err != nil {
		return err
	}
	s, err := backlog.Load(ctx)
	if err != nil {
		return err
	}
	cells, totals := workload.Counts{}, map[string]int64{}
	for cell, value := range backlog.Recount.All() {
		if cell.Rollup == rollup {
			cells[cell] = value
			if cell.Counter == counter {
				totals[path.Base(cell.Row)] = value + s.Before(cell)
			}
		}
	}
	largest := slices.SortedFunc(maps.Values(totals), func(a, b int64) int { return cmp.Compare(b, a) })[:min(10, len(totals))]
	request := &v1.QueryRequest{
		Rollup: s.Prefix + rollup, GroupBy: []string{"ad"}, OrderBy: counter, Limit: 10,
		From: workload.Day.Bucket(backlog.Start), To: workload.Day.Bucket(backlog.Start.AddDate(0, 0, 1)),
	}
	query := func() error {
		response, err := s.Counters.Query(ctx, request)
		if err == nil && !slices.EqualFunc(response.Rows, largest, func(row *v1.QueryRow, want int64) bool {
			return row.Values[counter] == strconv.FormatInt(want, 10) && totals[row.Group["ad"]] == want
		}) {
			err = fmt.Errorf("the top 10 are %v, want values of %v", response.Rows, largest)
		}
		return err
	}
	scan, err := rawPebbleScan(r, cells)
	if err != nil {
		return err
	}
	if err := timeInTurn(ctx, r, s, measure, query, rawScan, scan); err != nil {
		return err
	}
	r.Evaluate(report.Target{What: "time of " + measure + " / " + rawScan, Of: rig.Ours(measure), Over: rig.Of(measure, rawScan), AtMost: 2})
	return nil
}

// timeInTurn records, in each round, the mean time of counterd's call and its
// rival's when made one after another.
func timeInTurn(ctx context.Context, r *rig.Rig, s *rig.Server, measure string, ours func() error, rival string, theirs func() error) error {
	return s.Profiled(ctx, measure, func() error {
		for range r.Rounds {
			for i, call := range []func() error{ours, theirs} {
				if err := call(); err != nil { // untimed, to fill the caches
					return err
				}
				calls, elapsed, err := pace.Closed(ctx, 1, r.Duration/2, func(int) error { return call() })
				if err != nil {
					return err
				}
				r.Record(measure, []string{rig.Counterd, rival}[i], elapsed.Seconds()*1000/float64(calls), "ms")
			}
		}
		return nil
	})
}

// rawPebbleScan stores the cells at Pebble's best, in one compacted level that
// its cache holds, and returns a function that reads each once.
func rawPebbleScan(r *rig.Rig, cells workload.Counts) (func() error, error) {
	dir, err := os.MkdirTemp(r.Scratch, "pebble-")
	if err != nil {
		return nil, err
	}
	db, err := pebble.Open(dir, &pebble.Options{CacheSize: 256 << 20, Logger: quietPebble{pebble.DefaultLogger}})
	if err != nil {
		return nil, err
	}
	r.Defer(func() { _ = db.Close() })
	var want uint64
	batch := db.NewBatch()
	for cell, value := range cells {
		want += uint64(value)
		_ = batch.Set([]byte(cell.Row+"\x00"+cell.Counter), binary.BigEndian.AppendUint64(nil, uint64(value)), nil) // never fails unindexed
	}
	if err := errors.Join(batch.Commit(pebble.NoSync), db.Compact(context.Background(), nil, []byte{0xff}, false)); err != nil {
		return nil, err
	}
	return func() error {
		iterator, err := db.NewIter(nil)
		if err != nil {
			return err
		}
		var sum uint64
		for iterator.First(); iterator.Valid(); iterator.Next() {
			sum += binary.BigEndian.Uint64(iterator.Value())
		}
		if err := iterator.Close(); err != nil || sum == want {
			return err
		}
		return fmt.Errorf("the raw scan's values add up to %d, want %d", sum, want)
	}, nil
}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}
