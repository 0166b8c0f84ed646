package query

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"counterd/base/cores"
	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/bucket"
	"counterd/engine"
)

// Runner answers queries within a memory budget.
//
// Every query starts at once, so a cheap one never waits for others. One that
// proves heavy needs a turn to go on. If none is free it gives up all that it
// holds, waits for one, and starts again.
type Runner struct {
	budget *memory.Budget
	// turns is weighed in bytes. It has room for half of the budget, or for two queries on each core.
	turns *semaphore.Weighted
}

// A query is heavy once it has scanned or gathered this much.
const heavyCells, heavyBytes = 100_000, 1 << 20

// NewRunner returns a runner for a budget whose shares have been set aside.
func NewRunner(budget *memory.Budget) *Runner {
	return &Runner{budget: budget, turns: semaphore.NewWeighted(budget.Largest() / 2)}
}

// groupMemory bounds the groups that a query adds up at once. With more, it makes several passes, each over a range of keys.
func (r *Runner) groupMemory() int { return min(queryLimits.groupMemory, int(r.budget.Largest()/4)) }

// peakOf returns the memory that groups of some size need while their table grows, or half of it is dropped.
func peakOf(groups int) int64 { return int64(groups) * 2 }

// Run answers one page of a query. The call's reservation keeps the memory of the rows and of a reply made from them.
func (r *Runner) Run(ctx context.Context, e *engine.Engine, q Query) (result *Result, err error) {
	turn, reservation := turn{runner: r}, memory.From(ctx)
	defer turn.end()
	for before := reservation.Used(); ; reservation.ShrinkTo(before) {
		err := reservation.Retry(ctx, func() (err error) {
			result, err = runPage(ctx, e, q, &allowance{grow: reservation.TryGrow, turn: &turn,
				groupMemory: r.groupMemory(), pageMemory: min(maxPageMemory, r.budget.Largest()/2)})
			return err
		})
		if err == nil {
			reservation.ShrinkTo(before + result.memory)
			return result, nil
		} else if !errors.Is(err, errNoTurn) {
			return nil, err
		}
		reservation.ShrinkTo(before)
		if err := turn.wait(ctx); err != nil {
			return nil, err
		}
	}
}

func runPage(ctx context.Context, e *engine.Engine, q Query, a *allowance) (*Result, error) {
	v, err := e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	x, err := prepare(ctx, v, q, a)
	if err != nil {
		return nil, err
	}
	x.scanLimit = queryLimits.scanCells
	return x.result, x.page()
}

// Stream hands visit every row of a query in order of time and group, with no paging or limit on its
// size. The result, which has no rows, is filled in before the first. A row is valid during its visit.
//
// Its reader may stall, so it takes no turn, and no more memory than it needs.
func (r *Runner) Stream(ctx context.Context, v *engine.View, q Query, visit func(*Result, *Row) error) (*Result, error) {
	if q.OrderBy != "" || q.Limit != 0 || q.PageToken != "" {
		return nil, fault.Invalid.Errorf("a streamed query takes no order, limit or page token")
	}
	reservation := r.budget.ReserveStream()
	defer reservation.Release()
	x, err := prepare(ctx, v, q, &allowance{grow: func(n int64) error { return reservation.Grow(ctx, n) },
		groupMemory: r.groupMemory(), pageMemory: r.budget.Largest() / 4})
	if err != nil {
		return nil, err
	}
	defer x.cursor.Close()
	if x.leading { // a pass then reads only its own rows, so small ones cost little
		x.groupMemory = min(max(int(r.budget.Largest()/2-r.budget.Used())/16, memory.Small/2), x.groupMemory)
	}
	var row Row
	return x.result, x.eachRow(position{Start: bucket.Dawn}, func(start int64, group []byte, totals []datum.Total) error {
		if err := x.fillRow(&row, start, string(group), totals); err != nil {
			return err
		}
		return visit(x.result, &row)
	})
}

var errNoTurn = errors.New("the query must wait for its turn")

// turn is a query's weight among the heavy ones.
type turn struct {
	runner       *Runner
	held, wanted int64
}

// raise returns errNoTurn unless the query can go on with groups of this size.
func (t *turn) raise(groups int) error {
	r := t.runner
	total := r.budget.Largest() / 2
	least := total / int64(2*cores.Count)
	weight := min(max(least, peakOf(groups)), total)
	if weight <= t.held || r.turns.TryAcquire(weight-t.held) {
		t.held = max(t.held, weight)
		return nil
	}
	if t.wanted = weight; weight > least { // enough that it need not start a third time
		t.wanted = min(max(weight, peakOf(r.groupMemory()*9/8)), total)
	}
	return errNoTurn
}

func (t *turn) wait(ctx context.Context) error {
	t.end()
	err := t.runner.turns.Acquire(ctx, t.wanted)
	if err == nil {
		t.held = t.wanted
	}
	return err
}

func (t *turn) end() {
	if t.held > 0 {
		t.runner.turns.Release(t.held)
		t.held = 0
	}
}
