package rig

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"

	"counterd/loadtest/report"
)

// describe records what a reader needs to interpret the figures.
func (r *Rig) describe(server, kafka string) {
	machine := []string{runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprintf("%d cores", runtime.NumCPU())}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			machine = append(machine, cpus[0].ModelName)
		}
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			machine = append(machine, humanize.IBytes(*memory.MemTotalBytes))
		}
	}
	r.Setup = []report.Fact{
		{Name: "Machine", Value: strings.Join(machine, ", ")},
		{Name: "Server", Value: server},
		{Name: "Kafka", Value: kafka},
	}
}

// Usage is what a server's process has used so far.
type Usage struct {
	CPUSeconds, PeakMiB float64
}

// Usage is known only on Linux, and only of a server that the rig started.
func (s *Server) Usage() (usage Usage, known bool) {
	if s.process == nil {
		return usage, false
	}
	proc, err := procfs.NewProc(s.process.Pid())
	if err != nil {
		return usage, false
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	return Usage{stat.CPUTime(), float64(status.VmHWM) / (1 << 20)}, statErr == nil && statusErr == nil
}
