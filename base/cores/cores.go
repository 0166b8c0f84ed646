// Package cores keeps the number of cores apart from the number of threads.
package cores

import (
	"context"
	"os"
	"runtime"
	"time"
)

// Count is how many cores the process could use when it started. Work that keeps a core busy runs this many at a time.
var Count = runtime.GOMAXPROCS(0)

const (
	spareThreads = 3
	// checkEvery is long, since a check stops the world for a moment, twice.
	checkEvery = 30 * time.Second
)

// KeepSpareThreads lets Go run a few more goroutines at once than there are cores, until
// ctx ends. With every thread summing or compacting, Go would look at the network only
// every 10 ms; the kernel instead favours a thread that has just woken.
//
// It adds none if $GOMAXPROCS is set, or while a container's CPU limit is below the number of
// cores: they would use up the quota early, and the kernel would then pause the whole process.
func KeepSpareThreads(ctx context.Context) {
	for ctx.Err() == nil {
		setThreads()
		select {
		case <-ctx.Done():
		case <-time.After(checkEvery):
		}
	}
}

// setThreads asks the runtime for its default, which follows the CPU limit. Setting
// another number turns that off, so a later limit shows only at the next call.
func setThreads() {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	if runtime.SetDefaultGOMAXPROCS(); runtime.GOMAXPROCS(0) == runtime.NumCPU() {
		runtime.GOMAXPROCS(runtime.NumCPU() + spareThreads)
	}
}
