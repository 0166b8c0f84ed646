package clock

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Machine is where a [Clock] gets its times.
type Machine struct {
	// Wall is the clock that people set, and that may be wrong.
	Wall func() time.Time
	// Uptime only counts running time, so nobody can set it.
	Uptime func() time.Duration
	// Boot names the start that Uptime counts from. It is empty if that is this process's.
	Boot string
}

// ThisMachine returns the real clocks. Only Linux names its boot, so elsewhere
// nothing confirms the time between two processes.
func ThisMachine() Machine {
	start := time.Now()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	uptime, _ := os.ReadFile("/proc/uptime")
	var seconds float64
	if _, err := fmt.Sscan(string(uptime), &seconds); err != nil {
		boot = nil
	}
	before := time.Duration(seconds * float64(time.Second))
	return Machine{Wall: time.Now, Uptime: func() time.Duration { return before + time.Since(start) }, Boot: strings.TrimSpace(string(boot))}
}
