package reports

import (
	"context"
	"slices"

	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

const (
	diskMeasure   = "reports, disk"
	medianMeasure = "reports, median speed / faster peer"
)

func speedMeasure(d definition) string { return d.name + ", speed / faster peer" }

// Compare times the reports on counterd and on the peers that were asked for.
func Compare(ctx context.Context, r *rig.Rig) error {
	f, err := newFixture(r)
	if err != nil {
		return err
	}
	sessions, err := f.openPeers(ctx)
	if err != nil {
		return err
	}
	warmUp := f.draw(1)
	s, err := f.serve(ctx, rig.Topic{})
	if err != nil {
		return err
	}
	if err := s.Profiled(ctx, "reports", func() error {
		if _, err := f.timeSystems(ctx, s, sessions, warmUp); err != nil {
			return err
		}
		for range r.Rounds {
			times, err := f.timeSystems(ctx, s, sessions, f.draw(callsPerRound))
			if err != nil {
				return err
			}
			f.recordRound(times)
		}
		return nil
	}); err != nil {
		return err
	}

	r.Record(diskMeasure, rig.Counterd, float64(s.DiskBytes())/(1<<20), "MiB")
	for _, session := range sessions {
		r.Record(diskMeasure, session.Name, float64(session.DiskBytes)/(1<<20), "MiB")
	}
	f.summarize()
	return nil
}

func (f *fixture) openPeers(ctx context.Context) (sessions []*peers.Session, err error) {
	for _, peer := range peers.Databases() {
		if err := f.WithPeer(peer.Name, func() error {
			f.Progress("  loading them into %s", peer.Name)
			session, err := peer.Open(ctx, peers.Input{File: f.file, Dir: f.Scratch})
			if err == nil {
				f.Defer(session.Close)
				sessions = append(sessions, session)
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return sessions, nil
}

// timing is one system's median milliseconds for a report.
type timing struct {
	system string
	median float64
}

// timeSystems gives each system the same queries. For each report it returns
// counterd's timing, unless that refused, and then the peers'.
func (f *fixture) timeSystems(ctx context.Context, s *rig.Server, sessions []*peers.Session, plan [][]expected) ([][]timing, error) {
	times := make([][]timing, len(plan))
	timeReports := func(s system, hasReach bool) error {
		for i, queries := range plan {
			if definitions[i].topBy == reach && !hasReach {
				continue
			}
			calls, err := f.callEach(ctx, s, queries)
			if err != nil {
				return err
			}
			if len(calls) == len(queries) {
				times[i] = append(times[i], timing{s.name, report.Median(calls)})
			}
		}
		return nil
	}
	if err := timeReports(counterd(s), true); err != nil {
		return nil, err
	}
	// Work that counterd still does in the background must not slow a peer.
	if err := s.AwaitIdle(ctx); err != nil {
		return nil, err
	}
	for _, session := range sessions {
		if err := timeReports(database(session), session.Reach != ""); err != nil {
			return nil, err
		}
	}
	return times, nil
}

func (f *fixture) recordRound(times [][]timing) {
	var speeds []float64
	for i, d := range definitions {
		var medians []float64
		for _, t := range times[i] {
			f.Record(d.name, t.system, t.median, "ms")
			medians = append(medians, t.median)
		}
		if len(medians) > 1 && !f.refused[d.name] {
			speed := slices.Min(medians[1:]) / medians[0]
			f.Record(speedMeasure(d), rig.Counterd, speed, "x")
			speeds = append(speeds, speed)
		}
	}
	if len(speeds) == len(definitions) {
		f.Record(medianMeasure, rig.Counterd, report.Median(speeds), "x")
	}
}

// summarize adds the table of medians, and evaluates the targets.
func (f *fixture) summarize() {
	systems := []string{rig.Counterd}
	for _, peer := range peers.Databases() {
		systems = append(systems, peer.Name)
	}
	table := &report.Table{Title: "Reports, in ms", Columns: slices.Concat([]string{"report"}, systems, []string{"speed / faster peer"})}
	for _, d := range definitions {
		speed, cells := rig.Ours(speedMeasure(d)), []string{d.name}
		for _, ref := range append(rig.Of(d.name, systems...), speed) {
			cell := "-"
			if figure := f.Figure(ref); figure != nil {
				cell = report.Number(figure.Median)
			}
			cells = append(cells, cell)
		}
		table.Rows = append(table.Rows, cells)
		f.Evaluate(report.Target{What: speed.Measure, Of: speed, AtLeast: 1, Refused: f.refused[d.name]})
	}
	f.Tables = append(f.Tables, table)
	f.Evaluate(report.Target{What: medianMeasure, Of: rig.Ours(medianMeasure), AtLeast: 2, Refused: len(f.refused) > 0})
	clickHouse := peers.ClickHouse.Name
	f.Evaluate(report.Target{What: diskMeasure + " / " + clickHouse, Of: rig.Ours(diskMeasure), Over: rig.Of(diskMeasure, clickHouse), AtMost: 1})
}
