package pressure

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/rig"
)

const (
	expiringTable = "expiring"
	ttl           = time.Second
	cellsPerWrite = 1000
)

func expiryPaced(ctx context.Context, t *trial) error {
	return t.expiry(ctx, func(write func(n int) error) error {
		ctx, cancel := context.WithTimeout(ctx, t.Expiry)
		defer cancel()
		_, err := pace.Open(ctx, 30_000/cellsPerWrite, write)
		return err
	})
}

func expiryFlatOut(ctx context.Context, t *trial) error {
	return t.expiry(ctx, func(write func(n int) error) error {
		_, _, err := pace.Closed(ctx, 8, t.Expiry, write)
		return err
	})
}

// expiry has run write new cells that soon expire, and then counts those still stored.
// Raising the TTL shows them, since it brings back each expired cell that has not been reclaimed.
func (t *trial) expiry(ctx context.Context, run func(write func(n int) error) error) error {
	if err := t.serve(ctx, rig.Topic{}, config{}); err != nil {
		return err
	}
	s := t.server
	family := func(ttl time.Duration) []*v1.Family {
		return []*v1.Family{{Name: "c", TtlSeconds: int64(ttl.Seconds())}}
	}
	if _, err := s.Tables.CreateTable(ctx, &v1.CreateTableRequest{Table: expiringTable, Families: family(ttl)}); err != nil {
		return err
	}
	var mu sync.Mutex
	var accepted []time.Time // when each write was sent
	start := time.Now()
	if err := run(func(n int) error {
		return t.mayRefuse("BatchIncrement", promptInCrowd, func() error {
			list := &v1.CounterList{Table: expiringTable, Column: rig.Column}
			for i := range cellsPerWrite {
				// Like session ids, the keys spread over the whole table.
				list.Rows, list.Deltas = append(list.Rows, fmt.Sprintf("%08x", uint32(n*cellsPerWrite+i)*2654435761)), append(list.Deltas, 1)
			}
			sent := time.Now()
			_, err := s.Counters.BatchIncrement(ctx, &v1.BatchIncrementRequest{List: list})
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				accepted = append(accepted, sent)
			}
			return err
		})
	}); err != nil {
		return err
	}
	rate := float64(len(accepted)*cellsPerWrite) / time.Since(start).Seconds()
	if _, err := s.Tables.AlterTable(ctx, &v1.AlterTableRequest{Table: expiringTable, SetFamilies: family(24 * time.Hour)}); err != nil {
		return err
	}
	liveSince := time.Now().Add(-ttl + time.Millisecond)
	stored, err := s.Tables.Count(ctx, &v1.CountRequest{Table: expiringTable})
	if err != nil {
		return err
	}
	t.record("written", rate, "cells/s")
	t.record("stored", float64(stored.Rows), "cells")
	t.atMost("stored / live cells", float64(stored.Rows)/(rate*ttl.Seconds()), 5, "x")

	recent, err := s.Tables.Count(ctx, &v1.CountRequest{Table: expiringTable, TimeRange: &v1.TimeRange{Min: liveSince.UnixMilli()}})
	if err != nil {
		return err
	}
	unexpired := 0
	for _, sent := range accepted {
		if sent.After(liveSince) {
			unexpired += cellsPerWrite
		}
	}
	t.Checked += unexpired
	if recent.Rows < int64(unexpired) {
		return fmt.Errorf("%d cells had not expired, but only %d are stored", unexpired, recent.Rows)
	}
	return nil
}
