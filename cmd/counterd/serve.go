package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"counterd/base/cores"
	"counterd/internal/server"
)

func init() { register[serveCmd](groupRun, "serve", "Count the config's streams, and serve the API.") }

type serveCmd struct {
	Config             string   `placeholder:"FILE" help:"Streams, rollups and tables, in YAML. SIGHUP reads it again."`
	Data               string   `default:"counterd-data" placeholder:"DIR" help:"The store's folder; by default ./${default}."`
	Brokers            []string `placeholder:"HOST:PORT" help:"Kafka brokers, instead of the config's."`
	ConfirmShorterKeep bool     `help:"Accept a config whose keep or ttl is shorter than before, which deletes data."`
	DeferEdits         bool     `help:"Count by the stored definitions of the rollups whose edits need a recount, instead of refusing to start."`
	TrustClock         bool     `help:"Believe the machine's clock at this start, however far it is from the store's. A wrong clock then deletes data."`
	serverFlags
	CPUProfile string `group:"Diagnosis:" name:"cpu-profile" placeholder:"FILE" help:"Profile the whole run, and write it here on a clean stop."`
}

// serverFlags are embedded in the commands that run a server.
type serverFlags struct {
	Listen string `default:"127.0.0.1:7070" placeholder:"ADDR" help:"Where to serve; by default ${default}. Any address but loopback needs a token or --no-auth."`

	AdminToken     string `group:"Access:" aliases:"token" env:"COUNTERD_ADMIN_TOKEN,COUNTERD_TOKEN" placeholder:"TOKEN" help:"Token that may do anything. Other users can see a flag, so prefer the variable or a file."`
	WriteToken     string `group:"Access:" placeholder:"TOKEN" help:"Token that may read and write."`
	ReadToken      string `group:"Access:" placeholder:"TOKEN" help:"Token that may only read."`
	AdminTokenFile string `group:"Access:" aliases:"token-file" env:"COUNTERD_ADMIN_TOKEN_FILE,COUNTERD_TOKEN_FILE" placeholder:"FILE" help:"Admin tokens, one a line. SIGHUP reads token files again."`
	WriteTokenFile string `group:"Access:" placeholder:"FILE" help:"Write tokens, one a line."`
	ReadTokenFile  string `group:"Access:" placeholder:"FILE" help:"Read tokens, one a line."`
	NoAuth         bool   `group:"Access:" help:"Let anyone who can reach the address do anything."`
	TLSCert        string `group:"Access:" name:"tls-cert" placeholder:"FILE" help:"Serve TLS with this PEM certificate. SIGHUP reads it again."`
	TLSKey         string `group:"Access:" name:"tls-key" placeholder:"FILE" help:"The certificate's PEM key."`

	Memory        byteSize      `group:"Limits:" default:"512MiB" help:"Memory for the whole process. Too little slows ingest of many keys; too much starves the page cache."`
	MinFreeDisk   byteSize      `group:"Limits:" default:"512MiB" help:"Pause writes below this much free space. Too little leaves compactions no room."`
	MaxCalls      int           `group:"Limits:" default:"1024" help:"Calls in progress beyond which more are refused. Too few refuses bursts; too many makes all slow."`
	ClientTimeout time.Duration `group:"Limits:" default:"30s" help:"Drop a client that stalls for this long. Too short drops slow links; too long lets them hold calls."`

	LogFormat string     `group:"Diagnosis:" default:"text" enum:"text,json" help:"text or json, on standard error."`
	LogLevel  slog.Level `group:"Diagnosis:" default:"info" help:"debug, info, warn or error."`
	Pprof     bool       `group:"Diagnosis:" help:"Serve Go's profiles to admins, under /debug/pprof/."`
}

// byteSize is a flag such as 512MiB or 2GB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64>>8 {
		return fmt.Errorf("%q is not a size such as 512MiB or 2GB", text)
	}
	*s = byteSize(size)
	return nil
}

func (cmd *serveCmd) Run(ctx context.Context, std *stdio) error {
	options := cmd.options(std)
	options.ConfigFile, options.DataDir, options.Brokers = cmd.Config, cmd.Data, cmd.Brokers
	options.ConfirmShorterKeep, options.DeferEdits, options.TrustClock = cmd.ConfirmShorterKeep, cmd.DeferEdits, cmd.TrustClock
	return profiled(cmd.CPUProfile, func() error { return serve(ctx, options, func(*server.Server) {}) })
}

func (f *serverFlags) options(std *stdio) server.Options {
	var handler slog.Handler = slog.NewTextHandler(std.err, &slog.HandlerOptions{Level: f.LogLevel})
	if f.LogFormat == "json" {
		handler = slog.NewJSONHandler(std.err, &slog.HandlerOptions{Level: f.LogLevel})
	}
	return server.Options{
		Listen: f.Listen, TLSCert: f.TLSCert, TLSKey: f.TLSKey, NoAuth: f.NoAuth, Pprof: f.Pprof,
		Admin:  server.Credentials{Token: f.AdminToken, File: f.AdminTokenFile},
		Write:  server.Credentials{Token: f.WriteToken, File: f.WriteTokenFile},
		Read:   server.Credentials{Token: f.ReadToken, File: f.ReadTokenFile},
		Memory: int64(f.Memory), MinFreeDisk: max(int64(f.MinFreeDisk), 1), MaxCalls: f.MaxCalls, ClientTimeout: f.ClientTimeout,
		Log: slog.New(handler),
	}
}

// gcPercent trades memory for speed while the heap is well under its limit.
const gcPercent = 400

// serve runs a server until ctx is done. It changes settings of the whole process, such as Go's memory limit.
func serve(ctx context.Context, options server.Options, started func(*server.Server)) error {
	if options.Memory < server.MinMemory {
		return misusef("--memory must be at least %s", humanize.IBytes(server.MinMemory))
	}
	if options.MaxCalls <= 0 || options.ClientTimeout <= 0 {
		return misusef("--max-calls and --client-timeout must be above zero")
	}
	debug.SetMemoryLimit(options.GoMemoryLimit())
	debug.SetGCPercent(gcPercent)
	go cores.KeepSpareThreads(ctx)
	slog.SetDefault(options.Log)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	options.Stop = ctx.Done()
	s, err := server.Start(options)
	if err != nil {
		return err
	}
	started(s)
	for {
		select {
		case <-hangups:
			_ = s.Reload() // it logs a refusal, and the status shows it
		case err := <-s.Failed():
			return errors.Join(err, s.Close())
		case <-ctx.Done():
			options.Log.Info("stopping")
			return s.Close()
		}
	}
}
