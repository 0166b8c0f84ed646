package query

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"counterd/base/cores"
	"counterd/base/fault"
	"counterd/base/memory"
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
	held  heldResults
}

// A query is heavy once it has done so much work, or gathered so many bytes.
const heavyWork, heavyBytes = 10_000_000, 2 << 20

// NewRunner returns a runner for a budget whose shares have been set aside.
func NewRunner(budget *memory.Budget) *Runner {
	return &Runner{budget: budget, turns: semaphore.NewWeighted(budget.Largest() / 2)}
}

// groupMemory bounds the groups that a query adds up at once. More are spilled.
func (r *Runner) groupMemory() int { return min(queryLimits.groupMemory, int(r.budget.Largest()/4)) }

// allowance returns that of a query which draws on a reservation.
func (r *Runner) allowance(reservation *memory.Reservation) *allowance {
	groups := r.groupMemory()
	return &allowance{groupMemory: groups, sliceMemory: groups / 4, growIfSpare: reservation.GrowIfSpare,
		mostWorkers: min(cores.Count, max(2, groups>>20))}
}

// Run answers one page of a query. The call's reservation keeps the memory of the rows and of a reply made from them.
func (r *Runner) Run(ctx context.Context, e *engine.Engine, q Query) (result *Result, err error) {
	turn, reservation := turn{runner: r}, memory.From(ctx)
	defer turn.end()
	for before := reservation.Used(); ; reservation.ShrinkTo(before) {
		err := reservation.Retry(ctx, func() (err error) {
			a := r.allowance(reservation)
			a.grow, a.turn, a.pageMemory = reservation.TryGrow, &turn, min(maxPageMemory, r.budget.Largest()/2)
			result, err = r.runPage(ctx, e, q, a)
			return err
		})
		if err == nil {
			reservation.ShrinkTo(before + result.memory)
			return result, nil
		} else if memory.IsTooLarge(err) {
			return nil, fmt.Errorf("%w; a query needs less with fewer counters", err)
		} else if !errors.Is(err, errNoTurn) {
			return nil, err
		}
		reservation.ShrinkTo(before)
		if err := turn.wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (r *Runner) runPage(ctx context.Context, e *engine.Engine, q Query, a *allowance) (*Result, error) {
	v, err := e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	x, err := prepare(ctx, v, q, a)
	if err != nil {
		return nil, err
	}
	defer x.close()
	return x.result, x.page(&r.held)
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
	a := r.allowance(reservation)
	a.grow = func(n int64) error { return reservation.Grow(ctx, n) }
	a.mostWorkers = 1 // formatting and sending its rows cost more than adding them up
	a.sliceMemory = min(max(int(r.budget.Largest()/2-r.budget.Used())/16, memory.Small/2), a.sliceMemory)
	x, err := prepare(ctx, v, q, a)
	if err != nil {
		return nil, err
	}
	defer x.close()
	var row Row
	return x.result, x.eachRecord(nil, 0, func(key, figures []byte) error {
		x.decodeRow(&row, key, figures)
		return visit(x.result, &row)
	})
}

var errNoTurn = errors.New("the query must wait for its turn")

// turn is a query's weight among the heavy ones.
type turn struct {
	runner       *Runner
	held, wanted int64
}

// raise returns errNoTurn unless the query can go on with so many bytes for its groups.
func (t *turn) raise(groups int) error {
	r := t.runner
	total := r.budget.Largest() / 2
	least := total / int64(2*cores.Count)
	weight := min(max(least, int64(groups)), total)
	if weight <= t.held || r.turns.TryAcquire(weight-t.held) {
		t.held = max(t.held, weight)
		return nil
	}
	if t.wanted = weight; weight > least { // enough that it need not start a third time
		t.wanted = min(max(weight, int64(r.groupMemory()*11/4)), total)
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
