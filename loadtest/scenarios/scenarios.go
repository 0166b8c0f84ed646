// Package scenarios holds what the load test measures.
//
// Each scenario is a file that calls [register]. It measures counterd and what
// it is compared with in turn, round after round, checks every counter, and then
// evaluates its targets. It fails only on an error or a wrong count.
package scenarios

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"counterd/loadtest/peers"
	"counterd/loadtest/rig"
)

// Scenario is one named measurement.
type Scenario struct {
	Name, About string
	// Default scenarios run when none is named. They need only Go, and take seconds.
	Default bool
	// Attaches is set if it can run on an operator's servers: it keeps to the
	// standard rollups, and does not need to stop the server.
	Attaches bool
	Run      func(context.Context, *rig.Rig) error
}

var all []Scenario

func register(s Scenario) { all = append(all, s) }

// Choose returns the named scenarios, or the default ones, and checks the names of the peers.
func Choose(names []string, options *rig.Options) ([]Scenario, error) {
	for _, name := range options.Peers {
		if name != "all" && !slices.Contains(peerNames(), name) {
			return nil, fmt.Errorf("no peer is called %q; there are %s", name, strings.Join(peerNames(), ", "))
		}
	}
	runnable := slices.DeleteFunc(slices.Clone(all), func(s Scenario) bool { return options.Attached() && !s.Attaches })
	if len(names) == 0 {
		return slices.DeleteFunc(runnable, func(s Scenario) bool { return !s.Default }), nil
	}
	var chosen []Scenario
	for _, name := range names {
		matches := func(s Scenario) bool { return name == "all" || strings.HasPrefix(s.Name+"-", name+"-") }
		if !slices.ContainsFunc(all, matches) {
			return nil, fmt.Errorf("no scenario is called %q; --list shows them", name)
		}
		if !slices.ContainsFunc(runnable, matches) {
			return nil, fmt.Errorf("%s needs a server of its own, so it cannot run with --server", name)
		}
		for _, s := range runnable {
			if matches(s) && !slices.ContainsFunc(chosen, func(c Scenario) bool { return c.Name == s.Name }) {
				chosen = append(chosen, s)
			}
		}
	}
	return chosen, nil
}

// List describes the scenarios and names the peers.
func List(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	yes := map[bool]string{true: "yes"}
	fmt.Fprintln(table, "SCENARIO\tBY DEFAULT\tWITH --server\tMEASURES")
	for _, s := range all {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Name, yes[s.Default], yes[s.Attaches], s.About)
	}
	fmt.Fprintln(table, "\nPeers:", strings.Join(peerNames(), ", "))
	return table.Flush()
}

func ingesterNames() (names []string) {
	for _, ingester := range peers.Ingesters() {
		names = append(names, ingester.Name)
	}
	return names
}

func peerNames() []string {
	names := append(ingesterNames(), peers.DuckDB.Name)
	for _, store := range peers.Stores() {
		names = append(names, store.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// inOrder takes each step until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
