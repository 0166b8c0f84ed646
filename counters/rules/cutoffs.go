package rules

import "counterd/counters/bucket"

// Cutoffs holds, for each size, the start of the oldest bucket kept.
//
// Invariant: no bucket before a stored cutoff is written or read, and the
// cutoff goes back only with a gap. Otherwise a late
// event, a longer `keep` or a clock put back would revive a bucket with part of its count.
type Cutoffs [bucket.Total + 1]int64

// KeepAll keeps every bucket.
var KeepAll = func() (none Cutoffs) {
	for size := range none {
		none[size] = bucket.Dawn
	}
	return none
}()

// CutoffsAt advances cutoffs to a time in Unix milliseconds.
func (r *Rollup) CutoffsAt(cutoffs Cutoffs, now int64) Cutoffs {
	for _, size := range r.Sizes {
		if keep := r.Def.Keep[size.String()]; keep > 0 {
			cutoffs[size] = max(cutoffs[size], r.Calendar.Floor(size, (now-keep.Milliseconds())/1000))
		}
	}
	return cutoffs
}

// Oldest returns the first second that any of some sizes keeps.
func (c Cutoffs) Oldest(sizes []bucket.Size) int64 {
	oldest := int64(bucket.Dusk)
	for _, size := range sizes {
		oldest = min(oldest, c[size])
	}
	return oldest
}

// oldestAt returns the first second that the rollup's `keep` allows at a time in Unix milliseconds.
func (r *Rollup) oldestAt(now int64) int64 { return r.CutoffsAt(KeepAll, now).Oldest(r.Sizes) }
