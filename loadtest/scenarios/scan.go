package scenarios

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "scan-full", About: "a full Scan, against Kvrocks", Run: fullScan})
	register(Scenario{Name: "scan-prefixes", About: "ten prefixes out of 10 million rows, against 100,000", Run: prefixScan})
}

// serveRows starts a server whose plain table holds these rows.
func serveRows(ctx context.Context, r *rig.Rig, rows int, columns []string) (*rig.Server, error) {
	topic, err := r.NewTopic(ctx, workload.Spec{})
	if err != nil {
		return nil, err
	}
	s, err := r.Serve(ctx, topic, "")
	if err != nil {
		return nil, err
	}
	r.Progress("  writing %s rows", report.Number(float64(rows)))
	return s, s.PutRows(ctx, rows, columns)
}

// scanCheck compares the values of a full scan with those written, in order.
type scanCheck struct{ cells, wrong int }

func (c *scanCheck) see(value int64) {
	if value != rig.CellValue(c.cells/len(rig.Columns), c.cells%len(rig.Columns)) {
		c.wrong++
	}
	c.cells++
}

// fullScan times, for both systems, the first scan of a store that was just filled.
func fullScan(ctx context.Context, r *rig.Rig) error {
	const measure = "full scan"
	rows := r.Events / len(rig.Columns)
	record := func(system string, check scanCheck, elapsed time.Duration) error {
		if want := rows * len(rig.Columns); check.cells != want || check.wrong > 0 {
			return fmt.Errorf("the scan returned %d cells of %d, and %d were wrong", check.cells, want, check.wrong)
		}
		r.Checked += check.cells
		r.Record(measure, system, float64(check.cells)/elapsed.Seconds(), "cells/s")
		return nil
	}
	ours := func() error {
		s, err := serveRows(ctx, r, rows, rig.Columns)
		if err != nil {
			return err
		}
		defer s.Close()
		return s.Profiled(ctx, measure, func() error {
			var check scanCheck
			started := time.Now()
			if _, err := s.Scan(ctx, &v1.ScanRequest{Table: s.Table}, func(row *v1.Row) error {
				for _, cell := range row.Cells {
					check.see(cell.GetIntValue())
				}
				return nil
			}); err != nil {
				return err
			}
			return record(rig.Counterd, check, time.Since(started))
		})
	}
	theirs := func() error {
		cells := func(yield func(key, value string) bool) {
			for i := range rows * len(rig.Columns) {
				row, column := i/len(rig.Columns), i%len(rig.Columns)
				if !yield(rig.RowKey(row)+"/"+rig.Columns[column], strconv.FormatInt(rig.CellValue(row, column), 10)) {
					return
				}
			}
		}
		var check scanCheck
		elapsed, err := peers.ScanKvrocks(ctx, r.Scratch, cells, func(_, value []byte) {
			n, _ := strconv.ParseInt(string(value), 10, 64) // one that is no number fails the check
			check.see(n)
		})
		if err != nil {
			return err
		}
		return record(peers.Kvrocks.Name, check, elapsed)
	}
	for range r.Rounds {
		if err := inOrder(ours, func() error { return r.WithPeer(peers.Kvrocks.Name, theirs) }); err != nil {
			return err
		}
	}
	r.Evaluate(report.Target{What: measure + " / " + peers.Kvrocks.Name, Of: rig.Ours(measure), Over: rig.Of(measure, peers.Kvrocks.Name), AtLeast: 2})
	return nil
}

// prefixScan draws new prefixes for every call, so the larger table gets no more from the cache than it can hold.
func prefixScan(ctx context.Context, r *rig.Rig) error {
	random := rand.New(rand.NewPCG(r.Seed, 0))
	sizes := []int{r.ScanRows, max(r.ScanRows/100, 100)}
	servers, measures := make([]*rig.Server, len(sizes)), make([]string, len(sizes))
	for i, rows := range sizes {
		var err error
		if servers[i], err = serveRows(ctx, r, rows, rig.Columns[:1]); err != nil {
			return err
		}
		measures[i] = fmt.Sprintf("ten prefixes of %s rows", report.Number(float64(rows)))
	}
	for range r.Rounds {
		for i, s := range servers {
			calls, elapsed, err := pace.Closed(ctx, 1, r.Duration, func(int) error { return readPrefixes(ctx, s, random, sizes[i]) })
			if err != nil {
				return err
			}
			r.Checked += 100 * calls
			r.Record(measures[i], rig.Counterd, elapsed.Seconds()*1000/float64(calls), "ms")
		}
	}
	r.Evaluate(report.Target{What: "time of " + measures[0] + " / a hundredth of the rows", Of: rig.Ours(measures[0]), Over: rig.Of(measures[1], rig.Counterd), AtMost: 1.5})
	return nil
}

// readPrefixes reads and checks ten neighbouring rows from each tenth of the table.
func readPrefixes(ctx context.Context, s *rig.Server, random *rand.Rand, rows int) error {
	request := &v1.ScanRequest{Table: s.Table}
	var got, want []int64
	for tenth := range 10 {
		first := 10 * (tenth*(rows/100) + random.IntN(rows/100))
		row := rig.RowKey(first)
		request.Prefixes = append(request.Prefixes, row[:len(row)-1])
		for i := range 10 {
			want = append(want, rig.CellValue(first+i, 0))
		}
	}
	_, err := s.Scan(ctx, request, func(row *v1.Row) error {
		got = append(got, row.Cells[0].GetIntValue())
		return nil
	})
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("prefixes %v gave %v, want %v", request.Prefixes, got, want)
	}
	return err
}
