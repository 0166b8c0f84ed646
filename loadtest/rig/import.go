package rig

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/prometheus/procfs"

	"counterd/loadtest/workload"
)

// Import has the server count a JSON Lines file of so many events.
func (s *Server) Import(ctx context.Context, file string, events int) error {
	if output, err := s.rig.Command(ctx, "import", workload.Stream, file, "--server", s.URL).CombinedOutput(); err != nil {
		return fmt.Errorf("import: %w\n%s", err, output)
	}
	_, err := s.Await(ctx, events)
	return err
}

// TimeImport is one round: it times `counterd import` of a file into an empty
// store, from the command's start to its end, and checks what was stored.
// The peak memory that it records is the server's and the command's together.
func (r *Rig) TimeImport(ctx context.Context, measure string, topic Topic, file string, recount *workload.Recount) error {
	s, err := r.Serve(ctx, topic, measure)
	if err != nil {
		return err
	}
	defer s.Close()
	runtime.GC()
	cmd, start := r.Command(ctx, "import", workload.Stream, file, "--server", s.URL), time.Now()
	command, err := r.Launch(cmd)
	if err != nil {
		return err
	}
	// The exit status would give a peak that includes this process's, from before the exec.
	var commandPeak uint64
	for running := true; running; {
		select {
		case <-command.exited:
			running = false
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
			if proc, err := procfs.NewProc(command.Pid()); err == nil {
				status, _ := proc.NewStatus()
				commandPeak = max(commandPeak, status.VmHWM)
			}
		}
	}
	elapsed, state, events := time.Since(start), cmd.ProcessState, float64(topic.Events)
	if !state.Success() {
		return fmt.Errorf("import ended with %v; its output is in %s", state, r.log.Name())
	}
	r.Record(measure, Counterd, events/elapsed.Seconds(), "events/s")
	if usage, known := s.Usage(); known {
		r.Record(measure+", server CPU", Counterd, usage.CPUSeconds*1e9/events, "ns/event")
		r.Record(measure+", command CPU", Counterd, float64(state.UserTime()+state.SystemTime())/events, "ns/event")
		r.Record(PeakMemory(measure), Counterd, usage.PeakMiB+float64(commandPeak)/(1<<20), "MiB")
	}
	return s.CrashAndCheck(ctx, recount)
}
