package memory

import (
	"runtime"
	"runtime/metrics"
)

// AwaitCollector returns once the garbage collector has run, if the runtime is over its memory limit.
// That limit is soft: with more threads than cores, many busy callers can make garbage faster than it is collected.
func AwaitCollector() {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > samples[2].Value.Uint64() {
		runtime.GC()
	}
}
