package counters_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"counterd/counters/event"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/internal/ingesttest"
)

// TestStories runs the files in testdata. Their stream is s. The commands are:
//
//	start, reload [shorten]  a config file, on an empty store or the current one
//	send [times=N]           a record a line; a quoted line is a Go string, and `tombstone` is one
//	query                    a query.Query in JSON a line
//	get                      TABLE ROW COLUMN a line
//	cells table=T, explain, status, restart, clock (a time)
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &story{t: t}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			s.run(d, strings.Split(d.Input, "\n"))
			return s.out.String()
		})
	})
}

type story struct {
	t   *testing.T
	rig *ingesttest.Rig
	out strings.Builder
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *story) check(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) run(d *datadriven.TestData, lines []string) {
	switch d.Cmd {
	case "start":
		s.rig = ingesttest.New(s.t, d.Input)
	case "reload":
		if err := s.rig.Reload(d.Input, rollup.ApplyOptions{ShortenKeep: d.HasArg("shorten")}); err != nil {
			s.say("error: %v", err)
		}
	case "restart":
		s.rig.Restart()
	case "clock":
		now, err := time.Parse(time.RFC3339, d.Input)
		s.check(err)
		s.rig.SetClock(now)
	case "send":
		times := 1
		d.MaybeScanArgs(s.t, "times", &times)
		s.send(lines, times)
	case "query":
		for _, line := range lines {
			s.query(line, len(lines) > 1)
		}
	case "get":
		s.get(lines)
	case "cells":
		var table string
		d.ScanArgs(s.t, "table", &table)
		s.rig.Send("s")
		cells := s.rig.Cells(table)
		for _, cell := range slices.Sorted(maps.Keys(cells)) {
			s.say("%s %s", cell, cells[cell])
		}
	case "explain":
		for _, x := range s.rig.Stream("s").Definition().Explain(event.Record{Value: []byte(d.Input), Time: s.rig.Now()}) {
			s.say("skipped %v, %d rejects, %v", x.Skipped, len(x.Rejects), x.Increments)
		}
	case "status":
		status := s.rig.Stream("s").Status()
		s.say("%+v", status.Tally)
		for _, warning := range status.Warnings {
			s.say("%s", warning)
		}
	default:
		s.t.Fatalf("unknown command %s", d.Cmd)
	}
}

func (s *story) send(lines []string, times int) {
	chunk := s.rig.Chunk("t/0", 0, lines...)
	for i, line := range lines {
		if text, err := strconv.Unquote(line); err == nil {
			chunk.Records[i].Value = []byte(text)
		} else if line == "tombstone" {
			chunk.Records[i].Value = nil
		}
	}
	chunk.Records = slices.Repeat(chunk.Records, times)
	var outcome event.Outcome
	s.check(s.rig.Stream("s").AddAndReport(s.t.Context(), chunk, outcome.Add))
	s.rig.Send("s")
	s.say("%d received: %d counted, %d rejected, %d duplicates, %d skipped", outcome.Received, outcome.Counted, outcome.Rejected, outcome.Duplicates, outcome.Skipped)
	for _, reject := range outcome.Rejects {
		s.say("line %d, %s: %s", reject.Offset+1, strings.TrimSpace(reject.Reason+" "+reject.Rollup), reject.Message)
	}
}

func (s *story) query(line string, echo bool) {
	if echo {
		s.say("> %s", line)
	}
	var q query.Query
	s.check(json.Unmarshal([]byte(line), &q))
	result, err := s.rig.Query(q)
	if err != nil {
		s.say("error: %v", err)
		return
	}
	if q.From == "" && !result.From.IsZero() {
		s.say("from %s", result.From.Format(time.RFC3339))
	}
	for _, line := range ingesttest.Lines(result) {
		s.say("%s", line)
	}
	for _, gap := range result.Gaps {
		s.say("gap: %s", gap.Message)
	}
}

func (s *story) get(lines []string) {
	v, err := s.rig.View()
	s.check(err)
	defer v.Close()
	reader := query.Reader{View: v}
	for _, line := range lines {
		words := strings.Fields(line)
		if figure, found, err := reader.Get(words[0], words[1], words[2]); err != nil {
			s.say("error: %v", err)
		} else {
			s.say("%v found=%v", figure, found)
		}
	}
}
