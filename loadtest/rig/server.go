package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/child"
	"counterd/internal/client"
	"counterd/loadtest/workload"
)

// Column is the column that scenarios use in the plain table.
const Column = "c:n"

// Config returns the config file of a server that counts a workload from topic
// and has the plain table.
func Config(w *workload.Workload, topic, prefix, table string) string {
	return fmt.Sprintf("tables:\n  %q: {families: [c]}\n\n%s", table, w.Config(topic, prefix))
}

// Server is a counterd that counts one topic and has the rig's plain table.
type Server struct {
	*client.Client
	Topic Topic
	// Table is the plain table, and Prefix starts the names of the rollups.
	Table, Prefix string
	// Started is when the process was last launched, or when an operator's server got its backlog.
	Started time.Time

	rig     *Rig
	dir     string
	args    []string
	process *Process
	// What an operator's server held before the scenario.
	before      workload.Counts
	tableBefore map[string]int64
	tallyBefore *v1.StreamStatus
}

// Serve starts a counterd with an empty store, or attaches to the operator's.
// With --profile, it is profiled under the measure's name until it first ends.
func (r *Rig) Serve(ctx context.Context, topic Topic, measure string) (*Server, error) {
	if r.Attached() {
		s := &Server{rig: r, Topic: topic, Table: r.Own.Table, Prefix: r.Own.Prefix}
		return s, s.attach(ctx)
	}
	return r.ServeConfig(ctx, topic, Config(topic.Workload, topic.Name, "", r.Own.Table), measure)
}

// ServeConfig is like Serve, with a config file of the scenario's own. The topic is zero if that reads none.
func (r *Rig) ServeConfig(ctx context.Context, topic Topic, config, measure string) (s *Server, err error) {
	s = &Server{rig: r, Topic: topic, Table: r.Own.Table}
	var addr string
	if s.Client, addr, err = r.FreeAddress(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp(r.Scratch, "server-"); err != nil {
		return nil, err
	}
	r.Defer(s.Close)
	if err := s.Configure(config); err != nil {
		return nil, err
	}
	s.args = []string{"serve", "--config", s.configFile(), "--data", s.DataDir(), "--listen", addr, "--memory", fmt.Sprintf("%dMiB", r.Memory)}
	for _, broker := range topic.Brokers {
		s.args = append(s.args, "--brokers", broker)
	}
	return s, s.Start(ctx, measure)
}

// DataDir returns the folder of the store.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

func (s *Server) configFile() string { return filepath.Join(s.dir, "counterd.yaml") }

// Configure writes the config file, for the next start or reload.
func (s *Server) Configure(config string) error {
	return os.WriteFile(s.configFile(), []byte(config), 0o600)
}

// FreeAddress returns an address on loopback for a server to listen on, and a client of it.
func (r *Rig) FreeAddress() (*client.Client, string, error) {
	ports, err := child.FreePorts(1)
	if err != nil {
		return nil, "", err
	}
	addr := fmt.Sprintf("127.0.0.1:%d", ports[0])
	c, err := client.New(client.Config{Server: addr})
	return c, addr, err
}

// Command runs counterd without the user's own settings, such as a token.
func (r *Rig) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.Binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "COUNTERD_") })
	return cmd
}

// Start launches the server on the store that it has, and waits until it
// answers. With --profile and a measure, it is profiled under that name.
func (s *Server) Start(ctx context.Context, measure string) (err error) {
	cmd := s.rig.Command(context.WithoutCancel(ctx), s.args...) // it runs until the scenario ends
	if s.rig.Cores > 0 {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GOMAXPROCS=%d", s.rig.Cores))
	}
	if s.rig.Profile && measure != "" {
		words := strings.FieldsFunc(measure, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		cmd.Args = append(cmd.Args, "--cpu-profile", filepath.Join(s.rig.Out, strings.Join(words, "-")+".pprof"))
	}
	s.Client.Close()
	s.Started = time.Now()
	if s.process, err = s.rig.Launch(cmd); err != nil {
		return err
	}
	return s.process.Await(ctx, func(ctx context.Context) error {
		_, err := s.Admin.GetStatus(ctx, &v1.GetStatusRequest{})
		return err
	})
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) error { return s.process.cmd.Process.Signal(signal) }

// AwaitIndex returns once the server has the named search index, and that has every row.
func (s *Server) AwaitIndex(ctx context.Context, name string) error {
	return s.process.Await(ctx, func(ctx context.Context) error {
		status, err := s.Admin.GetStatus(ctx, &v1.GetStatusRequest{})
		if err == nil && !slices.ContainsFunc(status.Indexes, func(index *v1.IndexStatus) bool {
			return index.Index == name && index.Lag == 0 && !index.Rebuilding
		}) {
			time.Sleep(20 * time.Millisecond)
			return fmt.Errorf("index %s is behind: %v", name, status.Indexes)
		}
		return err
	})
}

// Kill ends the server as a crash would. It fails if the server had ended by itself.
func (s *Server) Kill() error {
	defer s.process.Kill()
	return s.process.Err()
}

// Stop ends the server cleanly.
func (s *Server) Stop() error { return s.process.Stop() }

// Crash kills the server and starts it again, so that a check sees only what
// was stored. Under --profile the stop is clean, to let the profile be written.
// An operator's server is left alone.
func (s *Server) Crash(ctx context.Context) error {
	if s.process == nil {
		return nil
	}
	end := s.Kill
	if s.rig.Profile {
		end = s.Stop
	}
	if err := end(); err != nil {
		return err
	}
	return s.Start(ctx, "")
}

// Profiled calls work. Under --profile it gives the server a process for that alone.
func (s *Server) Profiled(ctx context.Context, measure string, work func() error) error {
	if !s.rig.Profile {
		return work()
	}
	if err := errors.Join(s.Stop(), s.Start(ctx, measure)); err != nil {
		return err
	}
	return errors.Join(work(), s.Crash(ctx))
}

// Close ends a server that the rig started, and removes its store.
func (s *Server) Close() {
	if s.process != nil {
		s.process.Kill()
	}
	s.Client.Close()
	_ = os.RemoveAll(s.dir) // the rig removes its parent too
}

// Status returns the stream's status, with the tallies since the scenario began.
func (s *Server) Status(ctx context.Context) (*v1.StreamStatus, error) {
	status, err := s.Admin.GetStatus(ctx, &v1.GetStatusRequest{})
	if err != nil {
		return nil, err
	}
	for _, stream := range status.Streams {
		if stream.Name == s.Prefix+workload.Stream {
			stream.Received -= s.tallyBefore.GetReceived()
			stream.Rejected -= s.tallyBefore.GetRejected()
			return stream, nil
		}
	}
	return nil, fmt.Errorf("the server has no stream %s; add what --print-config prints to its config", s.Prefix+workload.Stream)
}

// DiskBytes returns the size of the store's files.
func (s *Server) DiskBytes() (size int64) {
	_ = filepath.Walk(s.DataDir(), func(_ string, file fs.FileInfo, err error) error {
		if err == nil { // or else the server has just deleted it
			size += file.Size()
		}
		return nil
	})
	return size
}

// Await returns once the server has committed that many events, with the
// seconds since Started and the millions committed at each step on the way.
func (s *Server) Await(ctx context.Context, events int) (steps [][2]float64, err error) {
	const patience = 2 * time.Minute
	// Polling often would take a twentieth of the machine, so it is left until the server has caught up.
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func() {
		_, _ = s.Counters.GetCounters(waiting, &v1.GetCountersRequest{Wait: true})
		stopWaiting()
	}()
	pause := func() {
		if waiting.Err() != nil {
			time.Sleep(5 * time.Millisecond)
		}
		select {
		case <-waiting.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
	steps = append(steps, [2]float64{})
	var received int64
	for moved, shown := time.Now(), time.Now(); ; pause() {
		status, err := s.Status(ctx)
		if err != nil {
			if s.process != nil {
				time.Sleep(100 * time.Millisecond) // a dying process drops its connections first
				err = errors.Join(err, s.process.Err())
			}
			return nil, err
		}
		if status.Received != received {
			received, moved = status.Received, time.Now()
			steps = append(steps, [2]float64{moved.Sub(s.Started).Seconds(), float64(received) / 1e6})
		}
		switch {
		case status.Rejected > 0 || status.Stopped || received > int64(events) || time.Since(moved) > patience:
			return nil, fmt.Errorf("%d events were sent, but the status is %v", events, status)
		case received == int64(events):
			return steps, nil
		case time.Since(shown) > 10*time.Second:
			shown = time.Now()
			s.rig.Progress("  %d of %d events are counted", received, events)
		}
	}
}
