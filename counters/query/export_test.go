package query

// ShrinkQueries lowers a query's working memory and page size for one test.
func ShrinkQueries(t interface{ Cleanup(func()) }, memory, rows int) {
	before := queryLimits
	queryLimits.groupMemory, queryLimits.pageRows = memory, rows
	t.Cleanup(func() { queryLimits = before })
}

// TakeAllTurns stands for heavy queries that go on until release is called.
func (r *Runner) TakeAllTurns() (release func()) {
	all := r.budget.Largest() / 2
	r.turns.TryAcquire(all)
	return func() { r.turns.Release(all) }
}
