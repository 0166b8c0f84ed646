// Package shell runs the statements of the HBase shell against a counterd
// server, and prints what HBase prints.
//
// A setting that only tunes HBase is accepted with a note. One that would
// change a result and cannot be honoured is refused by name, and the statement
// then changes nothing.
package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"connectrpc.com/connect"

	"counterd/base/suggest"
	"counterd/internal/client"
	"counterd/internal/output"
	"counterd/internal/shell/syntax"
)

// Shell runs one statement at a time.
type Shell struct {
	client *client.Client
	out    *bufio.Writer
	width  func() int // of the terminal; 0 where there is none
}

// New returns a shell that prints to out.
func New(c *client.Client, out io.Writer) *Shell {
	return &Shell{client: c, out: output.Buffer(out), width: func() int { return terminalWidth(out) }}
}

var errExit = errors.New("exit")

// untilDone returns when ctx ends, even if work is waiting for input.
func untilDone(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// execute runs a statement, and prints its result or its error.
func (s *Shell) execute(ctx context.Context, statement syntax.Statement) error {
	command, known := commands[statement.Name]
	if !known {
		err := statement.At.Errorf("unknown command %.40q; %s", statement.Name, suggest.Hint(statement.Name, commandNames()))
		s.printError(err, "")
		return err
	}
	start := time.Now()
	args := &arguments{statement: statement, rest: statement.Args}
	action := command.parse(s, args)
	err := args.finish()
	if err == nil {
		if len(args.ignored) > 0 {
			s.printf("NOTE: ignoring %s, which only HBase needs\n", strings.Join(args.ignored, ", "))
		}
		err = inHBaseWords(action(ctx), args.tableName)
	}
	if errors.Is(err, errExit) {
		return err
	}
	if err != nil {
		s.printError(err, statement.Name)
	}
	if statement.Name != "help" {
		s.printf("Took %.4f seconds\n", time.Since(start).Seconds())
	}
	return err
}

// inHBaseWords rewords the errors that scripts look for.
func inHBaseWords(err error, table string) error {
	switch connect.CodeOf(err) {
	case connect.CodeNotFound:
		return fmt.Errorf("Unknown table %s!", table) //nolint:staticcheck,revive // HBase's words
	case connect.CodeAlreadyExists:
		return fmt.Errorf("Table already exists: %s!", table) //nolint:staticcheck,revive // HBase's words
	}
	return err
}

func describeError(err error) string {
	if remote, ok := errors.AsType[*connect.Error](err); ok {
		return remote.Message()
	}
	return err.Error()
}

func (s *Shell) printError(err error, command string) {
	s.printf("\nERROR: ")
	for line := range strings.SplitSeq(describeError(err), "\n") {
		s.printf("%s\n", output.ForTerminal(line))
	}
	if command != "" {
		s.printf("\nFor usage try 'help \"%s\"'\n", command)
	}
	s.printf("\n")
}

// printf leaves a write error in the buffer, for the next flush to report.
func (s *Shell) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format, args...)
}
