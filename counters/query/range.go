package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"counterd/base/fault"
	"counterd/base/suggest"
	"counterd/counters/bucket"
	"counterd/counters/event"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// timeline is a query's range, cut into periods: the buckets of its series, or
// the whole range as one.
type timeline struct {
	zone     bucket.Calendar
	every    bucket.Size // Total if there is no series
	from, to int64       // Dawn and Dusk where open
	// sizes are the stored sizes that can make up a period, finest first.
	sizes    []bucket.Size
	cutoffs  rules.Cutoffs
	covering []span
}

// span is consecutive stored buckets of one size.
type span struct {
	size     bucket.Size
	from, to int64
}

// beforeEvents is a time before every bucket that can hold an event, and still has a name.
const beforeEvents = -100 * 86400

func (s span) rows(r *rollup.Stored) spanRows {
	last := r.BucketName(s.size, max(min(s.to-1, rules.LastMillis/1000), beforeEvents))
	return spanRows{s.size, []byte(r.BucketName(s.size, max(s.from, beforeEvents))), []byte(engine.PrefixEnd(last))}
}

func (x *execution) format(t int64) string { return x.zone.Time(t).Format(time.RFC3339) }

func (x *execution) chooseRange() (err error) {
	r := x.rollup
	if x.zone = r.Calendar; x.Zone != "" {
		if x.zone.Zone, err = rules.LoadZone(x.Zone); err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
	}
	if err := x.chooseSizes(); err != nil {
		return err
	}
	if x.from, err = x.parseBound("from", x.From, bucket.Dawn); err != nil {
		return err
	}
	if x.to, err = x.parseBound("to", x.To, bucket.Dusk); err != nil {
		return err
	}
	if x.from >= x.to {
		return fault.Invalid.Errorf("from, %s, is not before to, %s; to is exclusive", x.format(x.from), x.format(x.to))
	}
	if x.From == "" && (x.To != "" || !slices.Contains(x.sizes, bucket.Total)) {
		if x.from = x.oldestStart(); x.from == x.to && x.to <= x.oldestKept() {
			return x.explainUncovered(x.to-1, x.to)
		}
	}
	if x.from != bucket.Dawn && x.from != bucket.Dusk {
		x.result.From = x.zone.Time(x.from)
	}
	if x.to != bucket.Dusk {
		x.result.To = x.zone.Time(x.to)
	}
	// Only the ends can cut a bucket or have expired, and must be refused even if they hold nothing.
	for _, t := range [...]int64{x.from, x.to - 1} {
		if x.from < x.to && t != bucket.Dusk-1 {
			if _, err := x.coverPeriod(x.period(t)); err != nil {
				return err
			}
		}
	}
	return x.source.reader.Err()
}

func (x *execution) chooseSizes() error {
	r := x.rollup
	if x.every = bucket.Total; x.Every != "" {
		var ok bool
		if x.every, ok = bucket.ParseSize(x.Every); !ok {
			return fault.Invalid.Errorf("unknown bucket size %.100q; %s", x.Every, suggest.Hint(x.Every, bucket.Names))
		}
	}
	x.result.Series = x.every != bucket.Total
	for _, size := range r.Sizes {
		if size <= x.every && (size != bucket.Week || x.every != bucket.Month) {
			x.sizes = append(x.sizes, size)
		}
	}
	switch {
	case len(x.sizes) == 0:
		return fault.Invalid.Errorf("rollup %q keeps buckets of %s, which do not add up to a %s", r.Name, strings.Join(r.Def.Every, ", "), x.every)
	case x.sizes[0] == bucket.Total && x.From+x.To != "":
		return fault.Invalid.Errorf("rollup %q keeps only a total over all time; leave out from and to", r.Name)
	case x.Fill && !x.result.Series:
		return fault.Invalid.Errorf("fill needs every")
	}
	return nil
}

func (x *execution) parseBound(name, text string, open int64) (int64, error) {
	if text == "" {
		return open, nil
	}
	for _, layout := range [...]string{time.DateOnly, "2006-01"} {
		if date, err := time.Parse(layout, text); err == nil {
			return x.zone.Midnight(date.Date()), nil
		}
	}
	millis, err := event.ParseTime([]byte(text), x.zone.Zone)
	if err != nil || millis >= rules.LastMillis+366*rules.DayMillis {
		return 0, fault.Invalid.Errorf("%s: %.60q is not a date such as 2026-12-01 or a time such as 2026-12-01T05:00:00Z", name, text)
	}
	if millis%1000 != 0 {
		return 0, fault.Invalid.Errorf("%s: %.60q has a fraction of a second, so it cuts through a stored bucket; to is exclusive", name, text)
	}
	return millis / 1000, nil
}

// oldestStart returns the earliest start from which a range can be added up,
// or the range's end if nothing is kept before that.
func (x *execution) oldestStart() int64 {
	var starts []int64
	for _, size := range x.sizes {
		first := x.storedFrom(size, x.cutoffs[size])
		if size == bucket.Total || first >= x.to {
			continue
		}
		if x.result.Series {
			first = max(x.zone.Floor(x.every, first), x.zone.Ceil(x.every, x.cutoffs[size]))
		}
		starts = append(starts, min(first, x.to))
	}
	if len(starts) == 0 {
		return x.to
	}
	slices.Sort(starts)
	for _, x.from = range starts {
		if _, err := x.coverPeriod(x.period(x.from)); err == nil {
			break
		}
	}
	return x.from
}

// oldestKept returns the first time that a period can start at without reaching into expired buckets.
func (x *execution) oldestKept() int64 {
	oldest := x.cutoffs.Oldest(slices.DeleteFunc(slices.Clone(x.sizes), func(size bucket.Size) bool { return size == bucket.Total }))
	if x.result.Series {
		return x.zone.Ceil(x.every, oldest)
	}
	return oldest
}

// storedFrom returns the start of the first stored bucket of a size that does
// not end before t, or Dusk.
func (x *execution) storedFrom(size bucket.Size, t int64) int64 {
	calendar := x.rollup.Calendar
	return x.bucketAtCursor(size, x.cursor.Seek(calendar.AppendName(nil, size, max(calendar.Floor(size, t), beforeEvents))))
}

// bucketAtCursor returns the start of the bucket that the cursor has found, or Dusk if that is none of a size.
func (x *execution) bucketAtCursor(size bucket.Size, found bool) int64 {
	if row := x.cursor.Row; found && len(row) >= bucket.NameLen(size) {
		if start, ok := x.rollup.Calendar.ParseName(size, string(row[:bucket.NameLen(size)])); ok {
			return start
		}
	}
	return bucket.Dusk
}

// period returns the part of the range that is in the same period as t.
func (x *execution) period(t int64) (from, to int64) {
	from, to = x.zone.Span(x.every, t)
	return max(from, x.from), min(to, x.to)
}

// coverPeriod returns the fewest stored buckets that add up to a period. They
// are valid until the next call.
func (x *execution) coverPeriod(from, to int64) ([]span, error) {
	spans, ok := x.cover(x.covering[:0], x.sizes, from, to, &x.cutoffs)
	if x.covering = spans; !ok {
		return nil, x.explainUncovered(from, to)
	}
	return spans, nil
}

func (x *execution) cover(spans []span, sizes []bucket.Size, from, to int64, kept *rules.Cutoffs) ([]span, bool) {
	if from >= to || len(sizes) == 0 {
		return spans, from >= to
	}
	calendar, size, finer := x.rollup.Calendar, sizes[len(sizes)-1], sizes[:len(sizes)-1]
	if start, end := max(calendar.Ceil(size, from), kept[size]), calendar.Floor(size, to); start < end {
		if with, ok := x.cover(spans, finer, from, start, kept); ok {
			if with, ok = x.cover(append(with, span{size, start, end}), finer, end, to, kept); ok {
				return with, true
			}
		}
	}
	return x.cover(spans, finer, from, to, kept)
}

func (x *execution) explainUncovered(from, to int64) error {
	r := x.rollup
	// The finest size still kept at an end says where that end may lie.
	sizeAt := func(t int64) (bucket.Size, bool) {
		for _, size := range x.sizes {
			if size != bucket.Total && t >= x.cutoffs[size] {
				return size, true
			}
		}
		return 0, false
	}
	var kept []string
	for _, size := range x.sizes {
		if x.cutoffs[size] != bucket.Dawn {
			kept = append(kept, fmt.Sprintf("%s buckets from %s", size, x.format(x.cutoffs[size])))
		}
	}
	keeps := ""
	if len(kept) > 0 {
		keeps = " (it keeps " + strings.Join(kept, " and ") + ")"
	}
	for _, edge := range [...]int64{from, to} {
		size, isKept := sizeAt(edge)
		if !isKept {
			return fault.Invalid.Errorf("the range reaches into expired buckets of rollup %q%s; a range from %s on would work", r.Name, keeps, x.format(x.oldestKept()))
		}
		start, end := r.Calendar.Span(size, edge)
		switch {
		case start == edge:
		case edge == x.from && x.From != "" || edge == x.to && x.To != "":
			return fault.Invalid.Errorf("%s cuts through a stored %s bucket of rollup %q%s; %s or %s would work in its place",
				x.format(edge), size, r.Name, keeps, x.format(start), x.format(end))
		default:
			return fault.Invalid.Errorf("the %s buckets of zone %s do not line up with the %s buckets that rollup %q stores in zone %s%s: "+
				"%s lies inside the one from %s to %s; use the rollup's zone, or a rollup with finer buckets",
				x.every, x.zone.Zone, size, r.Name, r.Calendar.Zone, keeps, x.format(edge), x.format(start), x.format(end))
		}
	}
	return fault.Invalid.Errorf("the buckets of rollup %q (%s) do not add up to the range from %s to %s%s; whole buckets of one size would work",
		r.Name, strings.Join(r.Def.Every, ", "), x.format(from), x.format(to), keeps)
}
