package ingest

import (
	"errors"
	"slices"
	"testing"

	"counterd/engine"
)

// A caller takes room under a cap between two tries, so the record that was left out at first is the one that fits.
func TestScreeningStartsAfreshAfterAnotherWriter(t *testing.T) {
	var records []incrementRecord
	for _, delta := range []int64{5, 1} {
		records = append(records, incrementRecord{write: engine.Write{Ops: []engine.Op{{Delta: delta}}}})
	}
	room, tries, refused := int64(5), 0, []bool(nil)
	err := screenIncrements(records, func(writes []engine.Write, assumed []engine.Result) (results []engine.Result, err error) {
		if tries++; tries == 2 {
			room--
		}
		left := room
		for _, w := range writes {
			if results = append(results, engine.Result{}); w.Ops[0].Delta <= left {
				left -= w.Ops[0].Delta
			} else {
				results[len(results)-1].Err, err = errors.New("over the cap"), engine.ErrScreened
			}
		}
		if err == nil {
			room, refused = left, []bool{assumed[0].Err != nil, assumed[1].Err != nil}
		}
		return results, err
	})
	if err != nil || room != 3 || !slices.Equal(refused, []bool{true, false}) {
		t.Errorf("there is room for %d, and the refusals are %v: %v", room, refused, err)
	}
}
