package sum

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"counterd/base/block"
	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/counters/event"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
)

// seenIDs is a [Deduper] that never forgets.
type seenIDs map[event.ID]bool

func (s seenIDs) Pass(*event.Identified) {}

func (seenIDs) Prefetch([]event.ID) {}

func (s seenIDs) Claim(e *event.Identified) (first bool, err error) {
	first, s[e.ID] = !s[e.ID], true
	return first, nil
}

func TestAggregatorsMatchAMap(t *testing.T) {
	defer func(before int) { mostSummed = before }(mostSummed)
	mostSummed = 1000 // so that rows start afresh, as they must before a count overflows
	plan, err := rules.Compile(rules.Definitions{
		Streams: map[string]rules.StreamDef{"s": {ID: &rules.IDDef{Fields: []string{"id"}}}},
		Rollups: map[string]rules.RollupDef{"r": {Stream: "s", By: []string{"ad"}, Every: []string{"day", "total"},
			Counters: []rules.CounterDef{{Name: "n"}, {Name: "sum", Sum: "v"}, {Name: "max", Max: "v"}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	stream, ids, random := plan.Streams["s"], seenIDs{}, rand.New(rand.NewPCG(1, 1))
	aggregators := []*Aggregator{New(stream, ids), New(stream, ids), New(stream, ids)}
	now := time.Date(2026, 12, 9, 0, 0, 0, 0, time.UTC)
	want, seen := map[string]int{}, map[int]bool{}
	var outcome event.Outcome
	for range 100 {
		var records []event.Record
		for range random.IntN(400) {
			id, v, at := random.IntN(20_000), 1+random.IntN(99), now.Add(-time.Duration(random.IntN(72))*time.Hour)
			ad := fmt.Sprint(strings.Repeat("x", random.IntN(3)*9), random.IntN(500))
			records = append(records, event.Record{Value: fmt.Appendf(nil, `{"id":%d,"ad":%q,"v":%d}`, id, ad, v), Time: at.UnixMilli()})
			for _, row := range []string{"day/" + at.Format(time.DateOnly) + "/" + ad, "total/" + ad} {
				if !seen[id] {
					want[row+" n"]++
					want[row+" sum"] += v
					want[row+" max"] = max(want[row+" max"], v)
				}
			}
			seen[id] = true
		}
		a := aggregators[random.IntN(len(aggregators))]
		a.Begin(event.Origin{Source: event.SourceKafka}, clock.At(now.UnixMilli()), func(int) int64 { return 0 })
		if err := a.Add(records, &outcome); err != nil {
			t.Fatal(err)
		}
	}

	got, last := map[string]int{}, ""
	for _, size := range stream.Rules[0].Sizes {
		for part := range 3 {
			which := Selection{Size: size, Cutoff: rules.KeepAll[size], Part: part, Parts: 3}
			blocks, err := block.Build(func(out *block.Builder) { AddRows(out, aggregators, which, new(rowtable.SorterPool)) })
			for _, encoded := range blocks {
				var b block.Block
				if err := errors.Join(err, b.Parse(encoded.Main)); err != nil {
					t.Fatal(err)
				}
				b.Raw = encoded.Raw
				b.EachCell(func(row, counter []byte, v datum.Value) {
					cell, n := string(row)+" "+string(counter), 0
					if _, err := fmt.Sscan(v.String(), &n); err != nil || cell <= last {
						t.Fatalf("%s is %s, and follows %s", cell, v, last)
					}
					got[cell], last = n, cell
				})
			}
		}
	}
	if !maps.Equal(got, want) || outcome.Counted != int64(len(seen)) || outcome.Duplicates == 0 {
		t.Errorf("%d cells differ from the %d expected; of %d ids the outcome is %+v", len(got), len(want), len(seen), outcome.Tally)
	}
}
