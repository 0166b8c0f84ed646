// Package cores keeps the number of cores apart from the number of threads.
package cores

import "runtime"

// Count is how many cores the process may use. Work that keeps a core busy runs this many at a time.
var Count = runtime.GOMAXPROCS(0)

// AddSpareThreads lets Go run a few more goroutines at once than there are cores.
// With every thread summing or compacting, Go would look at the network only
// every 10 ms; the kernel instead favours a thread that has just woken.
func AddSpareThreads() { runtime.GOMAXPROCS(Count + 3) }
