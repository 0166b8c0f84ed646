package server

import (
	"cmp"
	"log/slog"
	"time"

	"counterd/engine"
)

// Defaults of [Options].
const (
	DefaultMemory        = 512 << 20
	DefaultMaxCalls      = 1024
	DefaultClientTimeout = 30 * time.Second
)

// MinMemory is the least budget whose shares still work.
const MinMemory = 128 << 20

// Options set up a server. DataDir and Listen are required.
type Options struct {
	ConfigFile string
	// Brokers stand instead of the config file's.
	Brokers []string
	DataDir string
	// ConfirmShorterKeep lets the config, at start-up, delete data by keeping it for less time.
	ConfirmShorterKeep bool
	// DeferEdits starts on the stored definitions of the rollups whose edits need a recount.
	DeferEdits bool
	// TrustClock believes the machine's clock at start-up, however far it is from the store's.
	TrustClock bool

	Listen             string
	TLSCert, TLSKey    string
	Read, Write, Admin Credentials
	// NoAuth allows an address other than loopback without a token.
	NoAuth bool
	// Pprof serves Go's profiles to admins.
	Pprof bool

	Memory        int64
	MinFreeDisk   int64
	MaxCalls      int
	ClientTimeout time.Duration

	Log *slog.Logger
	// Stop, once it is closed, ends a start that is upgrading the store.
	Stop <-chan struct{}
	// TuneEngine lets a test give the engine another clock or file system.
	TuneEngine func(*engine.Options)
	// IndexPace lets a test shorten the waits of search indexes.
	IndexPace time.Duration
	// TidyPause lets a test shorten the wait between two looks for what is no longer needed.
	TidyPause time.Duration
}

func (o *Options) setDefaults() {
	o.Memory = cmp.Or(o.Memory, DefaultMemory)
	o.MaxCalls = cmp.Or(o.MaxCalls, DefaultMaxCalls)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, DefaultClientTimeout)
	o.TidyPause = cmp.Or(o.TidyPause, 10*time.Minute)
	o.Log = cmp.Or(o.Log, slog.Default())
}
