package recount

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"counterd/base/clock"
	"counterd/base/cores"
	"counterd/base/fault"
	"counterd/counters"
	"counterd/counters/bucket"
	"counterd/counters/coverage"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// rebuild counts some rollups of a stream afresh, by new definitions, while the
// old ones serve. Its steps, of which those marked * need the stream paused:
//
//  1. * [newRebuild] notes how far history goes. From here on, follow sums
//     each live event into the scratch tables too.
//  2. Prepare, then Add for all of history, then EndHistory.
//  3. * SetAside finds the buckets that history no longer covers.
//  4. Restore copies those from the old tables, as they were at step 3.
//  5. * Switch puts the scratch tables in the place of the old ones.
//
// So each event is in a scratch table once: by step 2 or 4 if it came before
// the pause that the step goes by, and by follow if after. Nothing but a scratch
// table changes before step 5, so a rebuild may be killed at any point.
type rebuild struct {
	*replay
	edit
	opts rebuildOptions
	// running is the stream as it was at the start.
	running *rules.Stream

	live    workers
	failure atomic.Pointer[error] // of live

	// What EndHistory and SetAside have found:
	holes    []hole
	coverage coverage.Counts // of history, as it is to be stored
	aside    *engine.View
	parts    []rebuilt // by rule
}

// rebuildOptions say what a [rebuild] is to do.
type rebuildOptions struct {
	// File holds the new definitions, and Rollups names those to rebuild.
	File    rules.Definitions
	Rollups []string
	// KeepUncovered keeps the buckets that history no longer covers, instead of refusing.
	KeepUncovered bool
	// Received is how many events the stream has had.
	Received int64
	Memory   jobMemory
}

// newRebuild starts a rebuild at a view. The caller must Close it.
func newRebuild(e *engine.Engine, v *engine.View, running *rules.Stream, opts rebuildOptions) (*rebuild, error) {
	b := &rebuild{edit: edit{opts.File, opts.Rollups}, opts: opts, running: running}
	next, err := b.applyTo(v, running)
	if err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(slices.Clone(next.Rules), func(r *rules.Rule) bool { return !slices.Contains(opts.Rollups, r.Name) })
	if b.replay, err = newReplay(e, v, next.Def, wanted, opts.Memory); err != nil {
		return nil, err
	}
	b.live, b.revival = workers{p: b.replay, limit: opts.Memory.worker / max(cores.Count, 4)}, &revival{memory: opts.Memory.reservation}
	for _, r := range b.stream.Rules {
		b.cutoffs = append(b.cutoffs, r.CutoffsAt(rules.KeepAll, v.Time().Passed))
	}
	return b, nil
}

// Close releases what a rebuild holds, whether or not it has switched.
func (b *rebuild) Close() {
	if b.aside != nil {
		b.aside.Close()
	}
}

// follow is a [counters.Follower]. It sums live records for b too, with the
// same verdicts. A failure of that ends only the rebuild.
func (b *rebuild) follow(from event.Origin, now clock.Reading, records []event.Record, verdicts []dedupe.Noted) {
	if b.Err() != nil {
		return
	}
	err := b.live.use(func(w *worker) error {
		for _, v := range verdicts {
			w.ids.note(v.Place, v.Verdict)
		}
		return w.add(from, now, records)
	})
	if err != nil {
		b.failure.Store(&err)
	}
}

// Err returns why live events could not be followed, which dooms the rebuild.
func (b *rebuild) Err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Prepare comes before history is read, from the given kinds of source. It
// refuses at once what the lack of the others would have refused at the end.
func (b *rebuild) Prepare(ctx context.Context, sources ...string) error {
	v, err := b.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	if _, err := b.divide(v, b.findHoles(b.counted.Only(func(source string) bool { return slices.Contains(sources, source) }), false)); err != nil {
		return err
	}
	if !b.ChecksIDs() {
		return nil
	}
	return b.revival.load(ctx, b.e, b.stream.Name)
}

// EndHistory says that all of history which can be read has been added, and returns what became of it.
func (b *rebuild) EndHistory() (*event.Outcome, error) {
	if err := b.past.flush(); err != nil {
		return nil, err
	}
	read := b.past.coverage.Plus(nil)
	switch {
	case b.readAll():
		// Nothing is missing, whatever the events' times are now taken to be.
		b.counted = read
	case b.stream.TimeRule() != b.running.TimeRule():
		return nil, fault.Precondition.Errorf("the file changes the time of stream %q, which may move any event to another bucket, and only %d of its %d events "+
			"could be read again. Name all its imported files with --file, or put the setting back. %s", b.stream.Name, b.Read(), b.opts.Received, newStreamAdvice)
	}
	b.holes, b.coverage = b.findHoles(read, false), maps.Clone(b.counted)
	for _, h := range b.formerHoles(read) {
		b.holes = append(b.holes, h)
		delete(read, coverage.Key{Quarter: h.Quarter, Source: h.Source, Dates: false}) // so that the next rebuild finds it too
	}
	for key, n := range read {
		b.coverage[key] = max(b.coverage[key], n)
	}
	return &b.past.outcome, nil
}

func (b *rebuild) flushLive() error {
	if err := b.Err(); err != nil {
		return err
	}
	return b.live.flush()
}

// Switch makes the rebuilt rollups the real ones, in one step, and returns the
// stream to count by from now on. live is the writer of the running one.
func (b *rebuild) Switch(live *counters.Writer) (*rules.Stream, error) {
	if err := b.flushLive(); err != nil {
		return nil, err
	}
	if live == nil || live.Stream.IDRule() != b.running.IDRule() || live.Stream.TimeRule() != b.running.TimeRule() {
		return nil, fault.Precondition.Errorf("a reload has changed stream %q during the recount; run it again", b.stream.Name)
	}
	v, err := b.e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	next, err := b.applyTo(v, live.Stream)
	if err != nil {
		return nil, err
	}
	verdicts, err := b.revival.settle(b.replay, live.IDs)
	if err != nil {
		return nil, err
	}
	with := map[string]string{}
	var state []engine.State
	for i, r := range b.stream.Rules {
		if err := b.finish(r, &b.parts[i]); err != nil {
			return nil, err
		}
		gaps, err := rollup.ReadGaps(v, r.Name)
		if err != nil {
			return nil, err
		}
		with[r.Name], with[rollup.RejectedTable(r.Name)] = r.Table, rollup.RejectedTable(r.Table)
		state = append(state, rollup.CutoffsState(r.Name, b.parts[i].cutoffs), gaps.Before(endOf(b.holes)).State(r.Name))
	}
	if err := b.rewriteCoverage(v, with); err != nil {
		return nil, err
	}
	// If the process dies between these two, the old rules go on rejecting the revived events.
	if _, err := b.e.Commit(verdicts); err != nil {
		return nil, err
	}
	return next, b.e.Switch(with, state...)
}

// finish gives a scratch table its note, and deletes what is to count as expired.
func (b *rebuild) finish(r *rules.Rule, part *rebuilt) error {
	var deletes []engine.Op
	for _, size := range r.Sizes {
		if part.cutoffs[size] > bucket.Dawn {
			deletes = rollup.DeleteRows(deletes, r, size.String()+"/", r.BucketName(size, part.cutoffs[size]))
		}
	}
	if err := b.write(deletes); err != nil {
		return err
	}
	return b.e.AlterTable(r.Table, func(spec *engine.TableSpec) error {
		spec.Note = part.note.Encode()
		return nil
	})
}

func (b *rebuild) write(ops []engine.Op) error {
	_, err := b.e.Commit(&engine.Batch{Owner: owned.Owner(b.stream.Name), Async: true, Writes: owned.Writes(ops)})
	return err
}

// rewriteCoverage adds the coverage table to a switch, if events now have other times than when first read.
func (b *rebuild) rewriteCoverage(v *engine.View, with map[string]string) error {
	name, wanted := b.stream.Name, b.coverage.Plus(b.live.coverage)
	if stored, err := rollup.ReadCoverage(v, name); err != nil || maps.Equal(stored, wanted) {
		return err
	}
	scratch := rollup.CoverageTable(name) + owned.ScratchSuffix
	if err := b.e.CreateTable(owned.Table(scratch, name)); err != nil {
		return err
	}
	with[rollup.CoverageTable(name)] = scratch
	return owned.Add(b.e, scratch, name, owned.Counts(wanted.Cells()).AddTo)
}
