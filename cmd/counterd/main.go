// Counterd counts events from Kafka exactly once and serves the counters.
//
// Each command has a file of its own, which calls [register]. Those that need
// a running server reach it through the API alone.
package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // buckets must not depend on the zone files of the host

	"github.com/alecthomas/kong"

	"counterd/internal/output"
)

// A group of commands stands together in the help, which lists the groups in this order.
type group int

const (
	groupRun group = iota
	groupData
	groupOperate
)

var commands = [...]struct {
	title   string
	options []func() kong.Option
}{groupRun: {title: "Run a server:"}, groupData: {title: "Read and write:"}, groupOperate: {title: "Operate:"}}

// register adds a command. T is a kong struct of its flags and arguments, with
// a Run method that may take a context.Context, which SIGINT and SIGTERM
// cancel, and a *stdio.
func register[T any](in group, name, help string) {
	g := &commands[in]
	g.options = append(g.options, func() kong.Option { return kong.DynamicCommand(name, help, g.title, new(T)) })
}

// misuse is a usage error that the flag parser cannot detect.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], &stdio{os.Stdin, os.Stdout, os.Stderr}))
}

func parser(ctx context.Context, std *stdio) *kong.Kong {
	options := []kong.Option{
		kong.Name("counterd"),
		kong.Description("Counts events from Kafka exactly once, and serves the counters."),
		kong.DefaultEnvars("COUNTERD"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(std.out, std.err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(std),
	}
	for _, group := range commands {
		for _, command := range group.options {
			options = append(options, command())
		}
	}
	return kong.Must(&struct{}{}, options...)
}

// run returns the exit status: 1 if the command failed, 2 if it was misused.
func run(ctx context.Context, args []string, std *stdio) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	parsed, err := parser(ctx, std).Parse(args)
	if err != nil {
		err = misuse{err}
	} else if err = parsed.Run(); err == nil {
		return 0
	}
	report(std.err, err)
	if errors.As(err, new(misuse)) {
		fmt.Fprintln(std.err, "Add --help to see the usage.")
		return 2
	}
	return 1
}

func report(w io.Writer, err error) {
	message := err.Error()
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		message += "\nIs counterd running there? Name another server with --server."
	case errors.Is(err, syscall.EADDRINUSE):
		message += "\nIs another counterd running, such as the demo? Stop it, or name another address with --listen."
	case errors.As(err, new(x509.UnknownAuthorityError)):
		message += "\nName the certificate of the server, or of its authority, with --ca."
	}
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = output.ForTerminal(line)
	}
	fmt.Fprintln(w, "counterd:", strings.Join(lines, "\n"))
}
