package counters

// ShrinkParts lowers, for one test, the rows from which a rule is written in parts.
func ShrinkParts(t interface{ Cleanup(func()) }, rows int) {
	before := partRows
	partRows = rows
	t.Cleanup(func() { partRows = before })
}

// UseRunBuilders sets, for one test, how many blocks are built at once, whatever cores there are.
func UseRunBuilders(t interface{ Cleanup(func()) }, writers int) {
	before := runBuilders
	runBuilders = writers
	t.Cleanup(func() { runBuilders = before })
}
