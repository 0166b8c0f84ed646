package counters

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"counterd/base/fault"
	"counterd/engine"
)

// scratchSuffix ends the names of a replay's tables. No stream's name can give
// another hidden table a name like it.
const scratchSuffix = "//scratch"

// DropScratch removes the tables of a replay that has ended, or was killed.
func DropScratch(e *engine.Engine) (err error) {
	for _, t := range e.Tables() {
		if strings.HasSuffix(t.Name, scratchSuffix) {
			err = errors.Join(err, e.DropTable(t.Name, t.Owner))
		}
	}
	return err
}

// Replay sums a stream's history again, into scratch tables, with the code that
// first counted it. It is the part that an [Audit] and a [Rebuild] share. A
// store may have one at a time, and [DropScratch] must follow it.
type Replay struct {
	e *engine.Engine
	// stream has only the rules being replayed, each aimed at its scratch table.
	stream  *Stream
	cutoffs []cutoffs

	// Of the history to be replayed:
	counted  coverage
	idsSince int64 // see idHistory
	// formerUntil is the latest note.FormerUntil of the rollups.
	formerUntil int64

	// undated is set once a record has been left out for want of a time.
	undated atomic.Bool

	past    lanes
	revival *revival // nil in an audit
}

// newReplay starts a replay of the history in a view. memory bounds each call of Add.
func newReplay(e *engine.Engine, v *engine.View, def StreamDef, rules []*Rule, memory int) (*Replay, error) {
	name := rules[0].Def.Stream
	defs := Definitions{Streams: map[string]StreamDef{name: def}, Rollups: map[string]RollupDef{}}
	for _, r := range rules {
		defs.Rollups[r.Name] = r.Def
	}
	plan, err := Compile(defs)
	if err != nil {
		return nil, err
	}
	p := &Replay{e: e, stream: plan.Streams[name]}
	p.past = lanes{p: p, limit: memory}
	for _, r := range p.stream.Rules {
		if stored, _, err := FindRollup(v, r.Name); err == nil {
			p.formerUntil = max(p.formerUntil, stored.formerUntil)
		}
		r.Table = r.Name + scratchSuffix
		for _, table := range r.tables() {
			if err := e.CreateTable(ownedTable(table, name)); err != nil {
				return nil, err
			}
		}
	}
	if p.counted, err = readCoverage(v, name); err != nil {
		return nil, err
	}
	h, err := readIDHistory(v, name)
	if def.ID != nil {
		p.idsSince = h.Since
	}
	return p, err
}

// Add sums records that the stream has counted, which must be in order of
// offset. Different readers may call it at once, and none may repeat a record.
func (p *Replay) Add(from Origin, records []Record) error {
	// Such records were timed by their arrival, and that time has been forgotten.
	if undated := func(r Record) bool { return r.Time == 0 }; p.stream.timeSlot < 0 && slices.ContainsFunc(records, undated) {
		records = slices.DeleteFunc(slices.Clone(records), undated)
		p.undated.CompareAndSwap(false, from.Source == sourceKafka)
	}
	return p.past.use(func(l *lane) error {
		again := l.rereading
		again.since = p.idsSince
		if p.ChecksIDs() && len(records) > 0 {
			start, end := appendVerdictPrefix(nil, from, records[0].Offset), appendVerdictPrefix(nil, from, records[len(records)-1].Offset+1)
			if err := eachVerdict(p.e, p.stream.Name, start, end, again.note); err != nil {
				return err
			}
		}
		if err := l.Add(from, records, &l.outcome); err != nil || from.Source != sourceFile || p.idsSince != 0 {
			return err
		}
		for at := range again.verdicts { // which no event has met
			return fault.Precondition.Errorf("line or item %d does not hold the event that it held when imported, so the file's duplicates "+
				"cannot be told; give the copy that was imported", at.offset)
		}
		return nil
	})
}

// Inputs returns the fields that the replayed rules read.
func (p *Replay) Inputs() []Input { return p.stream.Inputs() }

// ChecksIDs reports whether the replay goes by the stored verdicts on ids.
func (p *Replay) ChecksIDs() bool { return p.stream.idSlots != nil }

// Read returns how many events Add has read.
func (p *Replay) Read() int64 { return p.past.read.Load() }

// rereading holds the verdicts on the records that a summer is about to read.
type rereading struct {
	verdicts map[eventAt]verdict
	// since is a Unix second before which no verdict can be trusted.
	since   int64
	revival *revival
}

func (r *rereading) note(at eventAt, v verdict) bool {
	r.verdicts[at] = v
	return true
}

// take returns the verdict on an event, if there is one, and forgets it.
func (r *rereading) take(at eventAt) verdict {
	v := r.verdicts[at]
	if v != "" {
		delete(r.verdicts, at)
	}
	return v
}

func (r *rereading) admits(from Origin, at eventAt, text []byte, recordTime, eventTime int64, adds bool) (bool, error) {
	switch v := r.take(at); {
	case eventTime/1000 < r.since || v == duplicate || v == unchecked && !adds:
		return false, nil
	case r.revival == nil:
		return v != unchecked, nil
	case v == unchecked:
		return false, r.revival.hold(from, at, text, recordTime)
	}
	r.revival.noteCounted(at.id)
	return true, nil
}

// lanes lets each of several callers sum, and commit, by itself. Scratch tables
// do not outlive a crash, so those commits need no order and no position.
type lanes struct {
	p     *Replay
	limit int // of each lane's bytes
	read  atomic.Int64

	mu   sync.Mutex
	idle []*lane
	// Of what has been committed:
	coverage           coverage
	outcome            Outcome
	arrays, arrayItems int64 // see event.Scanner
}

type lane struct {
	*Summer
	outcome Outcome
}

func (ls *lanes) use(add func(*lane) error) error {
	l := ls.take()
	before := l.outcome.Received
	err := add(l)
	clear(l.rereading.verdicts)
	ls.read.Add(l.outcome.Received - before)
	if err == nil && l.Size() >= ls.limit {
		err = ls.commit(l)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = append(ls.idle, l)
	return err
}

func (ls *lanes) take() (l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if last := len(ls.idle) - 1; last >= 0 {
		l, ls.idle = ls.idle[last], ls.idle[:last]
		return l
	}
	p := ls.p
	w := &Writer{e: p.e, stream: p.stream, cutoffs: p.cutoffs, oldest: make([]atomic.Int64, len(p.cutoffs))}
	for i, r := range p.stream.Rules {
		w.oldest[i].Store(p.cutoffs[i].oldest(r.Sizes))
	}
	l = &lane{Summer: w.NewSummer()}
	l.dropLapsed = true
	l.rereading = &rereading{verdicts: map[eventAt]verdict{}, revival: p.revival}
	return l
}

func (ls *lanes) commit(l *lane) error {
	name := ls.p.stream.Name
	runs := slices.DeleteFunc(l.w.Runs([]*Summer{l.Summer}), func(run engine.Run) bool { return run.Table == coverageTable(name) })
	if _, err := ls.p.e.Commit(&engine.Batch{Owner: Owner(name), Async: true, Runs: runs}); err != nil {
		return err
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.coverage = l.coverage.addTo(ls.coverage)
	ls.outcome.Add(&l.outcome)
	ls.arrays, ls.arrayItems = ls.arrays+l.scanner.Arrays, ls.arrayItems+l.scanner.ArrayItems
	l.scanner.Arrays, l.scanner.ArrayItems = 0, 0
	l.outcome = Outcome{}
	l.Reset()
	l.w.Committed()
	return nil
}

// flush commits all that has been added, and frees the lanes. None may be in use.
func (ls *lanes) flush() error {
	for _, l := range ls.idle {
		if err := ls.commit(l); err != nil {
			return err
		}
	}
	ls.idle = nil
	return nil
}
