package rollup

import (
	"counterd/counters/bucket"
	"counterd/engine"
)

// ExpiredRows returns the row ranges, each from [0] up to [1], whose buckets
// have expired in a view. A reader of the table must leave them out, since they
// are deleted only a little later. A plain table has none.
func ExpiredRows(v *engine.View, t *engine.Table) (ranges [][2]string, err error) {
	if !IsRollup(t) {
		return nil, nil
	}
	r, err := Of(t)
	if err != nil {
		return nil, err
	}
	cutoffs, err := r.CutoffsIn(v)
	for _, size := range r.Sizes {
		if cutoffs[size] > bucket.Dawn {
			ranges = append(ranges, [2]string{size.String() + "/", string(r.Calendar.AppendName(nil, size, cutoffs[size]))})
		}
	}
	return ranges, err
}
