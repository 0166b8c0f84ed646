// Package recount reads a stream's history again, from Kafka and from files that
// the caller resends, to audit a rollup or to rebuild it.
//
// A job runs beside live ingest, in bounded memory, and ends with its context.
// One that fails or is killed has changed nothing that users can see. A bucket
// that the sources no longer cover is never replaced, and never called checked.
package recount

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"counterd/base/cores"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/base/suggest"
	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest"
	"counterd/ingest/kafka"
)

// Config sets up a [Service]. Every field but Switched is required.
type Config struct {
	Engine *engine.Engine
	Ingest *ingest.Service
	// File reads the definitions that the config file holds now.
	File func() (rules.Definitions, error)
	// Kafka returns a client for one job, which then takes no memory from the
	// live readers and outlasts a reload. It is nil if there are no brokers.
	Kafka func() (*kafka.Client, error)
	// Switched is called after a recount has succeeded, and returns notes for its caller.
	Switched func() []string
	// Memory is the budget that a job draws on.
	Memory *memory.Budget
	Log    *slog.Logger
}

// Service runs one job at a time.
type Service struct {
	config Config
	// workers is how many partitions are read at once. Live ingest keeps the other cores.
	workers int
	// busy is held by a job, and by Tidy while it deletes what one would read. running is that job.
	busy    *semaphore.Weighted
	running atomic.Pointer[job]
}

// NewService returns a service, once it has dropped what a killed job has left.
func NewService(config Config) (*Service, error) {
	return &Service{config: config, busy: semaphore.NewWeighted(1), workers: min(max(2, cores.Count/2), 8)}, dropScratch(config.Engine)
}

// Caller is whoever asked for a job.
type Caller struct {
	// HasFiles says that it will answer [Progress.Files].
	HasFiles bool
	// Tell is called now and then, one call at a time. An error ends the job.
	Tell func(Progress) error
}

// AuditResult is what an audit has found.
type AuditResult struct {
	*Findings
	Events int64
	// Losses are the records that neither the rollup nor the audit has read.
	// They matter unless their events are from before Oldest, and have expired.
	Losses []kafka.GapReport
	Oldest time.Time
}

// Audit compares a rollup, as it is at the start, with what the events before
// that instant add up to. It lists up to limit differences.
func (s *Service) Audit(ctx context.Context, rollup string, limit int, caller Caller) (result AuditResult, err error) {
	stream, err := s.streamOf(rollup)
	if err != nil {
		return result, err
	}
	err = s.run(ctx, "an audit of "+rollup, caller, func(ctx context.Context, j *job) error {
		at, err := stream.Boundary()
		if err != nil {
			return err
		}
		defer at.View.Close()
		past, err := j.historyAt(at)
		if err != nil {
			return err
		}
		audit, err := newAudit(s.config.Engine, at.View, at.Definition, rollup, j.memory)
		if err != nil {
			return err
		}
		if err := j.readHistory(ctx, audit.replay, past); err != nil {
			return err
		}
		j.setStep("comparing")
		if result.Findings, err = audit.Compare(ctx, limit); err != nil {
			return err
		}
		result.Events, result.Notes = audit.Read(), append(j.notes, result.Notes...)
		result.Oldest = audit.Oldest()
		result.Losses, err = kafka.ReportGaps(past.kafka)
		return err
	})
	return result, err
}

func (s *Service) streamOf(name string) (*ingest.Stream, error) {
	v, err := s.config.Engine.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	rollup, _, err := rollup.Find(v, name)
	if err != nil {
		return nil, err
	}
	if rollup.Retired {
		return nil, fault.Precondition.Errorf("rollup %q has left the config, so it has not been counted up to the stream's positions", name)
	}
	return s.config.Ingest.Stream(rollup.Def.Stream)
}

// Result is what a recount has done.
type Result struct {
	Events int64
	// Kept buckets are as they were. Partial ones lack events, and there was nothing to keep.
	Kept, Partial []Buckets
	Notes         []string
}

// Recount rebuilds rollups of one stream as the config file now defines them,
// and switches to them all at once.
func (s *Service) Recount(ctx context.Context, rollups []string, keepUncovered bool, caller Caller) (result Result, err error) {
	opts := rebuildOptions{Rollups: slices.Compact(slices.Sorted(slices.Values(rollups))), KeepUncovered: keepUncovered}
	if opts.File, err = s.config.File(); err != nil {
		return result, fault.Precondition.Errorf("%w", err)
	}
	stream, err := s.streamIn(opts.File, opts.Rollups)
	if err != nil {
		return result, err
	}
	err = s.run(ctx, "a recount of "+strings.Join(opts.Rollups, ", "), caller, func(ctx context.Context, j *job) error {
		var b *rebuild
		var past history
		err := stream.Follow(func(at ingest.Boundary) (_ counters.Follower, err error) {
			defer at.View.Close()
			if past, err = j.historyAt(at); err != nil {
				return nil, err
			}
			opts.Received, opts.Memory = at.Received, j.memory
			if b, err = newRebuild(s.config.Engine, at.View, at.Definition, opts); err != nil {
				return nil, err
			}
			return b.follow, nil
		})
		if err != nil {
			return err
		}
		defer b.Close()
		defer stream.Unfollow()
		sources := []string{event.SourceKafka}
		if caller.HasFiles {
			sources = append(sources, event.SourceFile)
		}
		if err := b.Prepare(ctx, sources...); err != nil {
			return err
		}
		if err := j.readHistory(ctx, b.replay, past); err != nil {
			return err
		}
		outcome, err := b.EndHistory()
		if err != nil {
			return err
		}
		j.setStep("switching")
		if err := stream.Paused(b.SetAside); err != nil {
			return err
		}
		if result.Kept, result.Partial, err = b.Restore(ctx); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		result.Events, result.Notes = b.Read(), append(j.notes, rejectNotes(outcome)...)
		return stream.Redefine(b.Switch)
	})
	if err == nil && s.config.Switched != nil {
		result.Notes = append(result.Notes, s.config.Switched()...)
	}
	return result, err
}

// streamIn returns the running stream that the file gives some rollups.
func (s *Service) streamIn(file rules.Definitions, rollups []string) (*ingest.Stream, error) {
	var name string
	for _, rollup := range rollups {
		def, defined := file.Rollups[rollup]
		switch {
		case len(file.Rollups) == 0:
			return nil, fault.NotFound.Errorf("the server's config file has no rollups")
		case !defined:
			return nil, fault.NotFound.Errorf("the server's config file has no rollup %.100q; %s", rollup, suggest.Hint(rollup, slices.Sorted(maps.Keys(file.Rollups))))
		case name != "" && name != def.Stream:
			return nil, fault.Invalid.Errorf("the rollups are of two streams, %q and %q; recount one stream's at a time", name, def.Stream)
		}
		name = def.Stream
	}
	if name == "" {
		return nil, fault.Invalid.Errorf("name a rollup to recount")
	}
	stream, err := s.config.Ingest.Stream(name)
	if err != nil || stream.Definition().Def.Format != rules.FormatEvents {
		return nil, fault.Precondition.Errorf("the server is not counting events of stream %q yet; reload it first, with SIGHUP", name)
	}
	return stream, nil
}

// rejectNotes tell of the events that the new rules refuse, but not of those that are only too old.
func rejectNotes(outcome *event.Outcome) (notes []string) {
	for cause, count := range outcome.Causes {
		if cause.Reason == event.ReasonExpired {
			continue
		}
		note := fmt.Sprintf("rejected by %s as %s: %d", cmp.Or(cause.Rollup, "the stream"), cause.Reason, count)
		if i := slices.IndexFunc(outcome.Rejects, func(r event.Reject) bool { return r.Cause == cause }); i >= 0 {
			r := outcome.Rejects[i]
			note += fmt.Sprintf(", as in %s at %d: %s", r.Reader, r.Offset, r.Message)
		}
		notes = append(notes, note)
	}
	slices.Sort(notes)
	return notes
}
