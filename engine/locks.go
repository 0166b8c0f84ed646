package engine

import (
	"slices"
	"strings"
)

// Locks are taken in this order, and released before the fsync:
// sweeper.mu or a table's merging, table gates by name, columns by key, Engine.changing,
// feed.mu, Engine.schema, that of the runs' lists, commitLog.order, columnLocks.mu.

// gateSet is the tables that one commit writes to.
type gateSet []tableUse

type tableUse struct {
	name  string
	alone bool
	table *Table
	// missing says why there is no table.
	missing error
}

func (g *gateSet) need(name string, alone bool) {
	at, found := g.find(name)
	if !found {
		*g = slices.Insert(*g, at, tableUse{name: name})
	}
	(*g)[at].alone = (*g)[at].alone || alone
}

func (g gateSet) find(name string) (int, bool) {
	if len(g) > 0 && g[0].name == name { // most commits have one table
		return 0, true
	}
	return slices.BinarySearchFunc(g, name, func(use tableUse, name string) int { return strings.Compare(use.name, name) })
}

// table returns a table that the set has locked.
func (g gateSet) table(name string) *Table {
	at, _ := g.find(name)
	return g[at].table
}

// missing returns why the set has not locked a table.
func (g gateSet) missing(name string) error {
	at, _ := g.find(name)
	return g[at].missing
}

// lock resolves the tables and keeps them from changing until unlock. Unless
// all are required, it passes over those that do not exist.
func (g gateSet) lock(e *Engine, required bool) error {
	for i := 0; i < len(g); {
		use := &g[i]
		t, err := e.Table(use.name)
		if use.table, use.missing = t, err; err != nil {
			if required {
				g[:i].unlock()
				return err
			}
			i++
			continue
		}
		if use.alone {
			t.gate.Lock()
		} else {
			t.gate.RLock()
		}
		if e.catalog.Load().tables[use.name] == t {
			i++
		} else { // it changed while we waited
			g[i : i+1].unlock()
		}
	}
	return nil
}

func (g gateSet) unlock() {
	for _, use := range g {
		switch {
		case use.table == nil:
		case use.alone:
			use.table.gate.Unlock()
		default:
			use.table.gate.RUnlock()
		}
	}
}
