package counters

import "counterd/engine"

// ShrinkParts lowers, for one test, the rows from which a rule is written in parts.
func ShrinkParts(t interface{ Cleanup(func()) }, rows int) {
	before := partRows
	partRows = rows
	t.Cleanup(func() { partRows = before })
}

// UseRunWriters sets, for one test, how many runs are written at once, whatever cores there are.
func UseRunWriters(t interface{ Cleanup(func()) }, writers int) {
	before := engine.RunWriters
	engine.RunWriters = writers
	t.Cleanup(func() { engine.RunWriters = before })
}
