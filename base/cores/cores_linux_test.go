package cores

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// A test cannot set a CPU quota. An affinity mask lowers the runtime's default in the same way.
func TestSpareThreadsGiveWayToALimit(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	defer runtime.GOMAXPROCS(Count)
	if runtime.SetDefaultGOMAXPROCS(); runtime.GOMAXPROCS(0) < max(runtime.NumCPU(), 2) {
		t.Skip("needs two cores, and no CPU limit")
	}
	runtime.LockOSThread() // the mask is this thread's
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	unlimited := runtime.NumCPU() + spareThreads
	for _, step := range []struct {
		cpus *unix.CPUSet
		want int
	}{{&all, unlimited}, {&one, 1}, {&all, unlimited}} {
		if err := unix.SchedSetaffinity(0, step.cpus); err != nil {
			t.Fatal(err)
		}
		if setThreads(); runtime.GOMAXPROCS(0) != step.want {
			t.Errorf("%d threads on %d cores, want %d", runtime.GOMAXPROCS(0), step.cpus.Count(), step.want)
		}
	}
}

func TestTheOperatorsNumberOfThreadsIsKept(t *testing.T) {
	t.Setenv("GOMAXPROCS", "1")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if setThreads(); runtime.GOMAXPROCS(0) != 1 {
		t.Errorf("%d threads", runtime.GOMAXPROCS(0))
	}
}
