package rollup

import (
	"counterd/counters/coverage"
	"counterd/counters/owned"
	"counterd/engine"
)

// CoverageTable names the hidden table that holds a stream's [coverage.Counts].
func CoverageTable(stream string) string { return "coverage/" + stream }

// ReadCoverage returns all of that table.
func ReadCoverage(v *engine.View, stream string) (coverage.Counts, error) {
	cursor, err := owned.Cursor(v, CoverageTable(stream))
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	c := coverage.Counts{}
	for more := cursor.First(); more; more = cursor.Next() {
		c[coverage.ParseKey(cursor.Row, cursor.Qualifier)] = cursor.Value.Int()
	}
	return c, cursor.Err()
}

// Extent is how far a stream had come at some moment.
type Extent struct {
	Events int64
	// Until is a Unix second after all of their times.
	Until int64
}

// ReadExtent returns how far a stream has come in a view.
func ReadExtent(v *engine.View, stream string) (extent Extent, err error) {
	if _, err := v.Table(CoverageTable(stream)); err != nil {
		return extent, nil // the stream is new
	}
	counted, err := ReadCoverage(v, stream)
	for key, n := range counted {
		if extent.Until = max(extent.Until, key.End()); !key.Dates {
			extent.Events += n
		}
	}
	return extent, err
}
