package rig

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// CPU returns the processor time that the server has used. It is zero unless on Linux.
// Unlike [Server.Usage], which counts in ticks of 10 ms, it can time a single query.
func (s *Server) CPU() time.Duration {
	var used unix.Timespec
	// The clock's id is made as clock_getcpuclockid(3) makes it.
	if runtime.GOOS != "linux" || unix.ClockGettime(^int32(s.process.Pid())<<3|2, &used) != nil {
		return 0
	}
	return time.Duration(used.Nano())
}

// AwaitIdle returns once the server has finished its work in the background, such as
// compactions: when it has used under a twentieth of a core for a tenth of --duration.
func (s *Server) AwaitIdle(ctx context.Context) error {
	window := s.rig.Duration / 10
	for ctx.Err() == nil {
		before := s.CPU()
		if time.Sleep(window); s.CPU()-before < window/20 {
			return nil
		}
	}
	return ctx.Err()
}
