// Package owned has what is common to the tables that only a stream writes to:
// its rollups, and the hidden tables beside them.
package owned

import (
	"fmt"
	"maps"
	"slices"

	"counterd/base/block"
	"counterd/engine"
)

// Family is the one family of a stream's tables.
const Family = "c"

// ScratchSuffix ends the names of a replay's tables. No stream's name can give
// another hidden table a name like it.
const ScratchSuffix = "//scratch"

// Owner returns the engine's name for the writer of a stream's tables.
func Owner(stream string) string { return fmt.Sprintf("stream %q", stream) }

// Table returns the spec of a table that only a stream writes to.
func Table(name, stream string) engine.TableSpec {
	return engine.TableSpec{Name: name, Owner: Owner(stream), Families: []engine.Family{{Name: Family}}}
}

// Cursor reads a disabled table too, as a retired rollup may be.
func Cursor(v *engine.View, table string) (*engine.Cursor, error) {
	t, err := v.Table(table)
	if err != nil {
		return nil, err
	}
	enabled := *t
	enabled.Disabled = false
	return v.Cursor(&enabled)
}

// Writes divides operations into writes of a size that the engine takes.
func Writes(ops []engine.Op) (writes []engine.Write) {
	for part := range slices.Chunk(ops, engine.MaxOps) {
		writes = append(writes, engine.Write{Ops: part})
	}
	return writes
}

// DuplicatesTable names the hidden table of a stream's verdicts on ids.
func DuplicatesTable(stream string) string { return "duplicates/" + stream }

// Counts are cells of a hidden table, by row and qualifier.
type Counts map[[2]string]int64

// AddTo gives them to a builder.
func (c Counts) AddTo(out *block.Builder) {
	for _, key := range slices.SortedFunc(maps.Keys(c), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		out.Row([]byte(key[0]), 0)
		out.AddInt(out.Column(key[1]), c[key])
	}
}

// Add commits the rows that fill gives a builder to one of a stream's tables, and does not wait for the fsync.
func Add(e *engine.Engine, table, stream string, fill func(*block.Builder)) error {
	blocks, err := block.Build(fill)
	if err == nil {
		_, err = e.Commit(&engine.Batch{Owner: Owner(stream), Async: true, Runs: []engine.Run{{Table: table, Blocks: blocks}}})
	}
	return err
}
