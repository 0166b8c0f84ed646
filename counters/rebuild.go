package counters

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/counters/bucket"
	"counterd/engine"
)

// Rebuild counts some rollups of a stream afresh, by new definitions, while the
// old ones serve. Its steps, of which those marked * need the stream paused:
//
//  1. * [NewRebuild] notes how far history goes. From here on, AddTo sums
//     each live event into the scratch tables too.
//  2. Prepare, then Add for all of history, then EndHistory.
//  3. * SetAside finds the buckets that history no longer covers.
//  4. Restore copies those from the old tables, as they were at step 3.
//  5. * Switch puts the scratch tables in the place of the old ones.
//
// So each event is in a scratch table once: by step 2 or 4 if it came before
// the pause that the step goes by, and by AddTo if after. Nothing but a scratch
// table changes before step 5, so a rebuild may be killed at any point.
type Rebuild struct {
	*Replay
	edit
	opts RebuildOptions
	// running is the stream as it was at the start.
	running *Stream

	live    lanes
	failure atomic.Pointer[error] // of live

	// What EndHistory and SetAside have found:
	holes    []hole
	coverage coverage // of history, as it is to be stored
	aside    *engine.View
	parts    []rebuilt // by rule
}

// RebuildOptions say what a [Rebuild] is to do.
type RebuildOptions struct {
	// File holds the new definitions, and Rollups names those to rebuild.
	File    Definitions
	Rollups []string
	// KeepUncovered keeps the buckets that history no longer covers, instead of refusing.
	KeepUncovered bool
	// Received is how many events the stream has had.
	Received int64
	// Memory bounds each call of Add.
	Memory int
}

// liveShare of the memory keeps a commit short, since ingest waits for it.
const liveShare = 4

// NewRebuild starts a rebuild at a view. The caller must Close it.
func NewRebuild(e *engine.Engine, v *engine.View, running *Stream, opts RebuildOptions) (*Rebuild, error) {
	b := &Rebuild{edit: edit{opts.File, opts.Rollups}, opts: opts, running: running}
	next, err := b.applyTo(v, running)
	if err != nil {
		return nil, err
	}
	rules := slices.DeleteFunc(slices.Clone(next.Rules), func(r *Rule) bool { return !slices.Contains(opts.Rollups, r.Name) })
	if b.Replay, err = newReplay(e, v, next.Def, rules, opts.Memory); err != nil {
		return nil, err
	}
	b.live, b.revival = lanes{p: b.Replay, limit: opts.Memory / liveShare}, new(revival)
	for _, r := range b.stream.Rules {
		b.cutoffs = append(b.cutoffs, r.cutoffsAt(noCutoffs, v.Time().Passed))
	}
	return b, nil
}

// Close releases what a rebuild holds, whether or not it has switched.
func (b *Rebuild) Close() {
	if b.aside != nil {
		b.aside.Close()
	}
}

// AddTo is [Summer.Add] for a live summer. Unless b is nil, it sums the records
// for b too, with the same verdicts. A failure of that ends only the rebuild.
func (b *Rebuild) AddTo(s *Summer, from Origin, records []Record, outcome *Outcome) error {
	before, now := len(s.verdicts), s.w.e.Clock().Read()
	if err := s.addAt(now, from, records, outcome); err != nil || b == nil || b.Err() != nil {
		return err
	}
	err := b.live.use(func(l *lane) error {
		for _, v := range s.verdicts[before:] {
			l.rereading.note(v.eventAt, v.verdict)
		}
		return l.addAt(now, from, records, &l.outcome)
	})
	if err != nil {
		b.failure.Store(&err)
	}
	return nil
}

// Err returns why live events could not be followed, which dooms the rebuild.
func (b *Rebuild) Err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Prepare comes before history is read, from the given kinds of source. It
// refuses at once what the lack of the others would have refused at the end.
func (b *Rebuild) Prepare(ctx context.Context, sources ...string) error {
	v, err := b.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	if _, err := b.divide(v, b.findHoles(b.counted.only(func(source string) bool { return slices.Contains(sources, source) }), false)); err != nil {
		return err
	}
	if !b.ChecksIDs() {
		return nil
	}
	return b.revival.load(ctx, b.e, b.stream.Name)
}

// EndHistory says that all of history which can be read has been added, and returns what became of it.
func (b *Rebuild) EndHistory() (*Outcome, error) {
	if err := b.past.flush(); err != nil {
		return nil, err
	}
	read := b.past.coverage.plus(nil)
	switch {
	case b.readAll():
		// Nothing is missing, whatever the events' times are now taken to be.
		b.counted = read
	case b.stream.timeRule() != b.running.timeRule():
		return nil, fault.Precondition.Errorf("the file changes the time of stream %q, which may move any event to another bucket, and only %d of its %d events "+
			"could be read again. Name all its imported files with --file, or put the setting back. %s", b.stream.Name, b.Read(), b.opts.Received, newStreamAdvice)
	}
	b.holes, b.coverage = b.findHoles(read, false), maps.Clone(b.counted)
	for _, h := range b.formerHoles(read) {
		b.holes = append(b.holes, h)
		delete(read, coverageKey{h.quarter, h.source, false}) // so that the next rebuild finds it too
	}
	for key, n := range read {
		b.coverage[key] = max(b.coverage[key], n)
	}
	return &b.past.outcome, nil
}

// timeRule spells the settings that give an event its time.
func (s *Stream) timeRule() string { return settingsUsed(StreamDef{Time: s.Def.Time}, s.Def.Fields) }

func (b *Rebuild) flushLive() error {
	if err := b.Err(); err != nil {
		return err
	}
	return b.live.flush()
}

// Switch makes the rebuilt rollups the real ones, in one step, and returns the
// stream to count by from now on. live is the writer of the running one.
func (b *Rebuild) Switch(live *Writer) (*Stream, error) {
	if err := b.flushLive(); err != nil {
		return nil, err
	}
	if live == nil || live.stream.idRule() != b.running.idRule() || live.stream.timeRule() != b.running.timeRule() {
		return nil, fault.Precondition.Errorf("a reload has changed stream %q during the recount; run it again", b.stream.Name)
	}
	v, err := b.e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	next, err := b.applyTo(v, live.stream)
	if err != nil {
		return nil, err
	}
	verdicts, err := b.revival.settle(b.Replay, live.ids)
	if err != nil {
		return nil, err
	}
	with := map[string]string{}
	var state []engine.State
	for i, r := range b.stream.Rules {
		if err := b.finish(r, &b.parts[i]); err != nil {
			return nil, err
		}
		gaps, err := readGaps(v, r.Name)
		if err != nil {
			return nil, err
		}
		with[r.Name], with[rejectedTable(r.Name)] = r.Table, rejectedTable(r.Table)
		state = append(state, b.parts[i].marks.state(r.Name), gaps.before(endOf(b.holes)).state(r.Name))
	}
	if err := b.rewriteCoverage(v, with); err != nil {
		return nil, err
	}
	// If the process dies between these two, the old rules go on rejecting the revived events.
	if err := b.write(verdicts); err != nil {
		return nil, err
	}
	return next, b.e.Switch(with, state...)
}

// finish gives a scratch table its note, and deletes what is to count as expired.
func (b *Rebuild) finish(r *Rule, part *rebuilt) error {
	var deletes []engine.Op
	for _, size := range r.Sizes {
		if part.marks[size] > bucket.Dawn {
			deletes = r.deleteRows(deletes, size.String()+"/", r.bucketName(size, part.marks[size]))
		}
	}
	if err := b.write(deletes); err != nil {
		return err
	}
	return b.e.AlterTable(r.Table, func(spec *engine.TableSpec) error {
		spec.Note = []byte(toJSON(part.note))
		return nil
	})
}

func (b *Rebuild) write(ops []engine.Op) error {
	_, err := b.e.Commit(&engine.Batch{Owner: Owner(b.stream.Name), Async: true, Writes: writesOf(ops)})
	return err
}

func writesOf(ops []engine.Op) (writes []engine.Write) {
	for part := range slices.Chunk(ops, engine.MaxOps) {
		writes = append(writes, engine.Write{Ops: part})
	}
	return writes
}

// rewriteCoverage adds the coverage table to a switch, if events now have other times than when first read.
func (b *Rebuild) rewriteCoverage(v *engine.View, with map[string]string) error {
	name, wanted := b.stream.Name, b.coverage.plus(b.live.coverage)
	if stored, err := readCoverage(v, name); err != nil || maps.Equal(stored, wanted) {
		return err
	}
	scratch := coverageTable(name) + scratchSuffix
	if err := b.e.CreateTable(ownedTable(scratch, name)); err != nil {
		return err
	}
	var ops []engine.Op
	for key, n := range wanted {
		ops = append(ops, engine.Op{Kind: engine.OpPut, Table: scratch, Row: string(key.row()),
			Family: Family, Qualifier: key.qualifier(), Value: datum.IntValue(n)})
	}
	with[coverageTable(name)] = scratch
	return b.write(ops)
}
