// Package workload generates ad events, states the rules that count them, and
// recounts them plainly.
//
// Event number i depends only on the [Spec] and i, so any range of events can
// be made again at any time. The package shares no code with counterd: it is
// the second opinion that every run is checked against. A [Workload] may be
// shared between goroutines.
package workload

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Keys says how events spread over ads and pages.
type Keys string

// The key distributions.
const (
	Skewed Keys = "skewed" // 100,000 ads, Zipf 1.1
	Wide   Keys = "wide"   // 5,000,000 ads, uniform
	Hot    Keys = "hot"    // one ad and one page
)

// Sizes of the standard workload.
const (
	Campaigns = 1_000
	SkewedAds = 100_000
	WideAds   = 5_000_000
	Pages     = 100_000
	Users     = 1_000_000
	// CostScale is the number of cost units in 1: a cost has four decimal places.
	CostScale = 10_000
)

// The values of an event's enumerated fields.
var (
	Types     = []string{"impression", "click", "conversion"}
	Countries = []string{"US", "CN", "IN", "BR", "DE", "GB", "JP", "FR"}
	Devices   = []string{"mobile", "desktop", "tablet"}
)

// Spec describes a workload. With only Keys and Events set it is the standard one.
type Spec struct {
	Seed   uint64
	Keys   Keys
	Events int

	Ads         int           // of wide keys; WideAds if zero
	Partitions  int           // 4 if zero
	Step        time.Duration // between event times; 2 ms if zero
	DaysEarlier int           // moves all event times back
	// Keep makes the workload live: its times start now, campaigns and creatives count
	// by the minute, and their buckets and the ids are kept for this long.
	Keep time.Duration

	Nested      bool // events of 1 KB, with the fields inside objects
	Escaped     bool // pages with JSON escapes and non-ASCII text
	Shuffled    bool // times in no order, over a week
	Unbatched   bool // one record in each Kafka batch
	ManyRollups bool // 20 rollups instead of 4
	Unique      bool // campaigns also count their distinct users
	Feed        bool // every rollup has a change feed
	IDs         bool // each id counts once, and one event in 100 is sent again
	Probes      bool // one event in ProbeEvery has a page that only its partition has
}

const (
	day         = 24 * time.Hour
	shuffleSpan = 7 * day
	resendEvery = 100
)

// ProbeEvery is prime, so that probes take the partitions in turn. All of a
// probe page's events are in one partition, so its count says which of them are counted.
const ProbeEvery = 101

// FirstProbePage plus a partition's number is the page of that partition's probes.
const FirstProbePage = 9_990_000

// Workload is a Spec with its defaults filled in.
type Workload struct {
	Spec
	// Start is the first event's time. Without Keep it is a midnight early enough
	// that the last event is in the past, and so never ahead of its Kafka record.
	Start time.Time
}

// New fills in the spec's defaults.
func New(spec Spec) *Workload {
	spec.Keys = cmp.Or(spec.Keys, Skewed)
	spec.Ads = cmp.Or(spec.Ads, WideAds)
	spec.Partitions = cmp.Or(spec.Partitions, 4)
	spec.Step = cmp.Or(spec.Step, 2*time.Millisecond)
	if spec.Keep > 0 {
		return &Workload{Spec: spec, Start: time.Now()}
	}

	start := time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	span := max(time.Duration(spec.Events)*spec.Step, shuffleSpan)
	if latest := time.Now().UTC().Add(-span).Truncate(day); latest.Before(start) {
		start = latest
	}
	return &Workload{Spec: spec, Start: start.AddDate(0, 0, -spec.DaysEarlier)}
}

// Event is one ad event, with numbers in place of names.
type Event struct {
	ID                    [2]uint64
	Time                  int64 // Unix milliseconds
	Ad, Page, User        uint32
	Cost                  uint32 // in units of 1/CostScale
	Type, Country, Device uint8  // indexes of Types, Countries and Devices
	// Resent is set on a copy of an earlier event, which must not count again.
	Resent bool
}

// Event returns event number i.
func (w *Workload) Event(i int) Event {
	if w.IDs && i%resendEvery == resendEvery-1 {
		// The original is anywhere in the past, so that old stored ids are looked up too,
		// but with Keep in the newer half of those that are kept.
		oldest := 0
		if w.Keep > 0 {
			oldest = max(0, i-int(w.Keep/2/w.Step)) / resendEvery
		}
		e := w.Event((oldest + int(mix(uint64(i))%uint64(i/resendEvery+1-oldest))) * resendEvery)
		e.Resent = true
		return e
	}
	random := Random(w.Seed, i)
	below := func(n int) uint32 { return uint32(random.Uint64() >> 32 * uint64(n) >> 32) }

	e := Event{
		ID:      [2]uint64{random.Uint64(), random.Uint64()},
		Time:    w.Start.UnixMilli() + (time.Duration(i) * w.Step).Milliseconds(),
		User:    below(Users),
		Cost:    1 + below(CostScale-1),
		Country: uint8(below(len(Countries))),
		Device:  uint8(below(len(Devices))),
	}
	switch percent := below(100); {
	case percent == 99:
		e.Type = 2
	case percent >= 90:
		e.Type = 1
	}
	switch w.Keys {
	case Skewed:
		e.Ad, e.Page = Zipf(random.Uint64()), Zipf(random.Uint64())
	case Wide:
		e.Ad, e.Page = below(w.Ads), Zipf(random.Uint64())
	case Hot:
		e.Ad, e.Page = 13, 97
	}
	if w.Probes && i%ProbeEvery == 0 {
		e.Page = FirstProbePage + uint32(i%w.Partitions)
	}
	if w.Shuffled {
		e.Time = w.Start.UnixMilli() + int64(below(int(shuffleSpan.Milliseconds())))
	}
	return e
}

// Resends returns how many of the workload's events are copies.
func (w *Workload) Resends() int {
	if !w.IDs {
		return 0
	}
	return w.Events / resendEvery
}

// Random returns the source of the random numbers of event number i.
func Random(seed uint64, i int) (random rand.PCG) {
	random.Seed(mix(seed), mix(uint64(i)))
	return random
}

// mix is the SplitMix64 finalizer: it spreads neighbouring numbers far apart.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
