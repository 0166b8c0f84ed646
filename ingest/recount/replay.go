package recount

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"counterd/base/fault"
	"counterd/counters/coverage"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// dropScratch removes the tables of a replay that has ended, or was killed.
func dropScratch(e *engine.Engine) (err error) {
	for _, t := range e.Tables() {
		if strings.HasSuffix(t.Name, owned.ScratchSuffix) {
			err = errors.Join(err, e.DropTable(t.Name, t.Owner))
		}
	}
	return err
}

// replay sums a stream's history again, into scratch tables, with the code that
// first counted it. It is the part that an [audit] and a [rebuild] share. A
// store may have one at a time, and [dropScratch] must follow it.
type replay struct {
	e *engine.Engine
	// stream has only the rules being replayed, each aimed at its scratch table.
	stream  *rules.Stream
	cutoffs []rules.Cutoffs

	// Of the history to be replayed:
	counted  coverage.Counts
	idsSince int64 // see idHistory
	// formerUntil is the latest note.FormerUntil of the rollups.
	formerUntil int64

	// undated is set once a record has been left out for want of a time.
	undated atomic.Bool

	past    workers
	revival *revival // nil in an audit
}

// newReplay starts a replay of the history in a view.
func newReplay(e *engine.Engine, v *engine.View, def rules.StreamDef, wanted []*rules.Rule, memory jobMemory) (*replay, error) {
	name := wanted[0].Def.Stream
	defs := rules.Definitions{Streams: map[string]rules.StreamDef{name: def}, Rollups: map[string]rules.RollupDef{}}
	for _, r := range wanted {
		defs.Rollups[r.Name] = r.Def
	}
	plan, err := rules.Compile(defs)
	if err != nil {
		return nil, err
	}
	p := &replay{e: e, stream: plan.Streams[name]}
	p.past = workers{p: p, limit: memory.worker}
	for _, r := range p.stream.Rules {
		if stored, _, err := rollup.Find(v, r.Name); err == nil {
			p.formerUntil = max(p.formerUntil, stored.FormerUntil)
		}
		r.Table = r.Name + owned.ScratchSuffix
		for _, table := range rollup.Tables(r) {
			if err := e.CreateTable(owned.Table(table, name)); err != nil {
				return nil, err
			}
		}
	}
	if p.counted, err = rollup.ReadCoverage(v, name); err != nil {
		return nil, err
	}
	h, err := dedupe.ReadHistory(v, name)
	if def.ID != nil {
		p.idsSince = h.Since
	}
	return p, err
}

// Add sums records that the stream has counted, which must be in order of
// offset. Different readers may call it at once, and none may repeat a record.
func (p *replay) Add(from event.Origin, records []event.Record) error {
	// Such records were timed by their arrival, and that time has been forgotten.
	if undated := func(r event.Record) bool { return r.Time == 0 }; p.stream.Def.Time.Field == "" && slices.ContainsFunc(records, undated) {
		records = slices.DeleteFunc(slices.Clone(records), undated)
		p.undated.CompareAndSwap(false, from.Source == event.SourceKafka)
	}
	return p.past.use(func(w *worker) error {
		again := &w.ids
		again.since = p.idsSince
		if p.ChecksIDs() && len(records) > 0 {
			if err := dedupe.EachOf(p.e, p.stream.Name, from, records[0].Offset, records[len(records)-1].Offset+1, again.note); err != nil {
				return err
			}
		}
		if err := w.add(from, p.e.Clock().Read(), records); err != nil || from.Source != event.SourceFile || p.idsSince != 0 {
			return err
		}
		for at := range again.verdicts { // which no event has met
			return fault.Precondition.Errorf("line or item %d does not hold the event that it held when imported, so the file's duplicates "+
				"cannot be told; give the copy that was imported", at.Offset)
		}
		return nil
	})
}

// Inputs returns the fields that the replayed rules read.
func (p *replay) Inputs() []rules.Input { return p.stream.Inputs() }

// ChecksIDs reports whether the replay goes by the stored verdicts on ids.
func (p *replay) ChecksIDs() bool { return p.stream.Def.ID != nil }

// Read returns how many events Add has read.
func (p *replay) Read() int64 { return p.past.read.Load() }

// rereading is a [sum.Deduper] for events that have been read before. It goes by the verdicts that they got then.
type rereading struct {
	verdicts map[dedupe.Place]dedupe.Verdict
	// since is a Unix second before which no verdict can be trusted.
	since   int64
	revival *revival
}

func (r *rereading) note(at dedupe.Place, v dedupe.Verdict) bool {
	r.verdicts[at] = v
	return true
}

// take returns the verdict on an event, if there is one, and forgets it.
func (r *rereading) take(at dedupe.Place) dedupe.Verdict {
	v := r.verdicts[at]
	if v != "" {
		delete(r.verdicts, at)
	}
	return v
}

func (r *rereading) Pass(e *event.Identified) { r.take(dedupe.PlaceOf(e)) }

func (r *rereading) Claim(e *event.Identified) (first bool, err error) {
	switch v := r.take(dedupe.PlaceOf(e)); {
	case e.Time/1000 < r.since || v == dedupe.Duplicate || v == dedupe.Unchecked && !e.Adds:
		return false, nil
	case r.revival == nil:
		return v != dedupe.Unchecked, nil
	case v == dedupe.Unchecked:
		return false, r.revival.hold(e)
	}
	r.revival.noteCounted(e.ID)
	return true, nil
}
