// Package child runs real servers on loopback, from this repository's scripts.
// It needs the source tree, so only tests and the load test import it.
//
// A server ends with the program that started it, where the system allows.
package child

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"counterd/internal/broker"
)

// StartTimeout allows for a script's first download on a busy machine.
const StartTimeout = 5 * time.Minute

// Server is a script that can be started, ended and started again. Its methods must not overlap.
type Server struct {
	// Script is a file in scripts/. Its output is added to the file Log.
	Script, Log string
	Args        []string

	process *os.Process
	exited  context.Context
}

// Script returns the path of a script in the source tree that this program was built from.
func Script(name string) string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "..", "..", "scripts", name)
}

// Start does not wait for the server to serve.
func (s *Server) Start() error {
	log, err := os.OpenFile(s.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(Script(s.Script), s.Args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, Attributes()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start scripts/%s: %w", s.Script, err)
	}
	exited, signalExit := context.WithCancel(context.Background())
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says why
		signalExit()
	}()
	return nil
}

// Await returns once serving succeeds. If the server ends first, the error quotes its log.
func (s *Server) Await(ctx context.Context, serving func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	defer context.AfterFunc(s.exited, cancel)()
	if err := broker.Await(ctx, func() error { return serving(ctx) }); err != nil {
		log, _ := os.ReadFile(s.Log)
		return fmt.Errorf("start scripts/%s: %w\n%s", s.Script, err, log[max(0, len(log)-4000):])
	}
	return nil
}

// Pid returns the id of a started server's process.
func (s *Server) Pid() int { return s.process.Pid }

// End signals the server, if it runs, and waits for it to exit.
func (s *Server) End(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal) // fails only if it has already ended
		<-s.exited.Done()
	}
}

// FreePorts returns n different loopback ports that nothing listens on.
//
// They lie below those that systems hand out by themselves, so no connection and
// no listener on port 0 takes one while its server starts, or is down.
func FreePorts(n int) (ports []int, err error) {
	const lowest, above, tries = 20_000, 32_768, 100
	for range n + tries {
		port := lowest + rand.N(above-lowest)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
			continue
		}
		defer listener.Close()
		if ports = append(ports, port); len(ports) == n {
			return ports, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("found only %d of %d free ports", len(ports), n), err)
}
