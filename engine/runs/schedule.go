package runs

import (
	"cmp"
	"slices"
	"time"
)

// MaxRuns is the length of a list above which whoever adds to it should help to merge.
const MaxRuns = 48

const (
	// Runs of like size are merged once there are so many: small ones soon, for the sake
	// of point reads, and large ones late, since they come from a backlog that wants the cores.
	smallRun                 = 256 << 10
	smallFanIn, largeFanIn   = 4, 12
	smallestSize, sizeSpread = 4 << 10, 4
	mostSources              = 16

	// quietAfter is the pause in commits after which merges may have the cores.
	quietAfter = time.Second
	// idleRewriteRate bounds, in bytes a second, what a trickle of writes makes a table rewrite.
	idleRewriteRate = 256 << 10
)

// schedule decides which of a table's runs to merge. Merging those of like size bounds
// their number. Beside that, all are merged into the largest whenever that is cheap.
type schedule struct {
	jobs []*job
	// backlog is when a large commit last added to it.
	backlog time.Time
	// Of the last merge of all runs: when it ended, how long it took, and the bytes that it wrote.
	merged    time.Time
	took      time.Duration
	rewritten int64
}

// job is a merge in progress, of the other runs into the first.
type job struct {
	runs []uint64
	// whole is set if those were all of the table's.
	whole   bool
	took    time.Duration
	written int64
}

// newJob merges some runs, which are in a list's order. Small ones go into a new run,
// since reads would have to step over the deleted entries of one that is often rewritten.
func (s *Store) newJob(runs List) *job {
	j := new(job)
	if runs.bytes() < int64(s.stepSize/2) {
		j.runs = append(j.runs, s.numbers.Add(1))
	}
	for _, run := range runs {
		j.runs = append(j.runs, run.Number)
	}
	return j
}

// resolve returns the job's runs as they are in a list, or nil once it is done.
func (j *job) resolve(list List) (runs List) {
	for i, number := range j.runs {
		if at := list.find(number); at >= 0 {
			runs = append(runs, list[at])
		} else if i == 0 {
			runs = append(runs, Run{Number: number})
		}
	}
	if len(runs) == 1 {
		return nil
	}
	return runs
}

// nextJob starts the merges that are due, and returns the one that has least left to do.
func (s *Store) nextJob(t *table, now time.Time, all bool) *job {
	free := slices.Clone(t.list)
	t.jobs = slices.DeleteFunc(t.jobs, func(j *job) bool {
		if j.resolve(t.list) != nil {
			free = slices.DeleteFunc(free, func(r Run) bool { return slices.Contains(j.runs, r.Number) })
			return false
		}
		if j.whole {
			t.merged, t.took, t.rewritten = now, j.took, j.written
		}
		return true
	})
	runs := likeSized(free, now.Sub(t.backlog) < quietAfter)
	if runs == nil && len(t.jobs) == 0 && len(free) > 1 && (all || len(free) > MaxRuns || t.wholeIsDue(now)) {
		runs = free[max(len(free)-mostSources, 0):]
	}
	if runs != nil {
		j := s.newJob(runs)
		j.whole, t.jobs = len(runs) == len(t.list), append(t.jobs, j)
	}
	if len(t.jobs) == 0 {
		return nil
	}
	return slices.MinFunc(t.jobs, func(a, b *job) int { return cmp.Compare(a.resolve(t.list)[1:].bytes(), b.resolve(t.list)[1:].bytes()) })
}

// likeSized returns the smallest runs that are enough to merge, or nil.
func likeSized(runs List, backlog bool) List {
	for end := len(runs); end >= smallFanIn; end-- {
		size, start := max(runs[end-1].Bytes, smallestSize), end-1
		for start > 0 && end-start < mostSources && runs[start-1].Bytes < size*sizeSpread {
			start--
		}
		if end-start >= largeFanIn || end-start >= smallFanIn && runs[start].Bytes <= smallRun && !backlog {
			return runs[start:end]
		}
	}
	return nil
}

// wholeIsDue gives such merges a twentieth of the time, and writes in proportion to the new rows.
func (t *table) wholeIsDue(now time.Time) bool {
	since := now.Sub(t.merged)
	return now.Sub(t.backlog) >= quietAfter && since >= max(quietAfter, 20*t.took) &&
		(t.list[1:].bytes() >= t.rewritten/8 || since.Seconds()*idleRewriteRate >= float64(t.rewritten))
}

// Merge does one step of the merge that a table needs most, and reports whether
// there was any. With all, it wants the table in one run, however soon that is.
func (s *Store) Merge(id uint32, all bool) (bool, error) {
	var j *job
	var runs List
	start := time.Now()
	s.mu.Lock()
	if t := s.tables[id]; t != nil {
		if j = s.nextJob(t, start, all); j != nil {
			runs = j.resolve(t.list)
		}
	}
	s.mu.Unlock()
	if j == nil {
		return false, nil
	}
	err := s.write(func(w *Writer) ([]Edit, error) {
		err := s.step(w, runs)
		j.took, j.written = j.took+time.Since(start), j.written+int64(w.written)
		return []Edit{{Table: id, Changed: runs}}, err
	})
	return err == nil, err
}

func (s *Store) step(w *Writer, runs List) error {
	r := s.Reader()
	defer r.Close()
	return w.merge(r, runs, s.stepSize)
}
