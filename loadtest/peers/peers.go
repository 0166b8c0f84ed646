// Package peers runs the systems that counterd is measured against.
//
// Every peer keeps exact sums, makes them durable before its clock stops, and
// hands back everything it counted so that the caller can check it. Each is a
// program in a folder of its own, installed and built on first use in the
// user's cache folder, so none of their libraries reaches counterd's go.mod.
// They are built from the source tree that the calling program was built from.
package peers

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"counterd/loadtest/workload"
)

// ErrUnavailable is wrapped by the error of a peer that cannot be installed here.
var ErrUnavailable = errors.New("unavailable")

// Cell is one counter as counterd names it, such as campaigns,
// hour/2026-12-01T05:00Z/c13, spend, 3.14. Value is in its shortest exact form.
// A counter that no event touched has no cell.
type Cell struct {
	Rollup, Row, Counter, Value string
}

// Input is where the standard workload's events are.
type Input struct {
	// Brokers and Topic are read by every peer but [DuckDB]. The topic must hold
	// one event a record and no gaps in its offsets. Kafka Streams also makes,
	// and then deletes, topics whose names start with Topic.
	Brokers []string
	Topic   string
	// File is the JSON Lines file that [DuckDB] and each [Database] read.
	File string
	// Dir is where the peer keeps its data, in a new folder that it removes
	// afterwards. Put it on the disk that counterd uses.
	Dir string
	// WarmUp is how long a peer on a JVM counts before it starts afresh for the
	// measurement; DefaultWarmUp if zero. The others count a little, whatever it says.
	WarmUp time.Duration
}

// DefaultWarmUp lets the JIT compiler settle even when it shares two cores with the work.
const DefaultWarmUp = 20 * time.Second

// parseCell reads a line as every peer's program prints it, with tabs between:
// the rollup, the bucket's start in hours since 1970, each value of the group,
// the counter and a whole number. A spend is in units of 1/CostScale.
func parseCell(line string) (Cell, error) {
	fields := strings.Split(line, "\t")
	if len(fields) < 5 {
		return Cell{}, fmt.Errorf("%q is not a cell", line)
	}
	last := len(fields) - 1
	cell := Cell{Rollup: fields[0], Counter: fields[last-1], Value: fields[last]}
	hour, hourErr := strconv.ParseInt(fields[1], 10, 64)
	value, valueErr := strconv.ParseUint(cell.Value, 10, 64)
	if err := errors.Join(hourErr, valueErr); err != nil {
		return Cell{}, fmt.Errorf("%q is not a cell: %w", line, err)
	}
	size := workload.Day
	if cell.Rollup == "campaigns" {
		size = workload.Hour
	}
	cell.Row = size.Row(time.Unix(hour*3600, 0), fields[2:last-1]...)
	if cell.Counter == workload.SpendCounter {
		decimal := fmt.Sprintf("%d.%04d", value/workload.CostScale, value%workload.CostScale)
		cell.Value = strings.TrimSuffix(strings.TrimRight(decimal, "0"), ".")
	}
	return cell, nil
}

// visitCells passes the rest of a program's output to visit, and waits for it to end.
func (p *process) visitCells(visit func(Cell) error) error {
	for p.output.Scan() {
		cell, err := parseCell(p.output.Text())
		if err != nil {
			return p.failure(err)
		}
		if err := visit(cell); err != nil {
			return err
		}
	}
	return p.finish()
}
