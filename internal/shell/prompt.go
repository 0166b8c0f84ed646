package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peterh/liner"

	pb "counterd/api/counterd/v1"
	"counterd/internal/shell/syntax"
)

// RunPrompt reads statements from the terminal until exit or Ctrl-D. An error
// or Ctrl-C ends only the statement. Lines are kept in historyFile, if it is named.
func (s *Shell) RunPrompt(ctx context.Context, historyFile string) error {
	editor := liner.NewLiner()
	defer func() { _ = editor.Close() }()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetWordCompleter(func(line string, cursor int) (string, []string, string) {
		before := string([]rune(line)[:cursor])
		head, words := s.complete(ctx, before)
		return head, words, line[len(before):]
	})
	// A shell that cannot keep its history is still a shell, so errors here pass.
	if history, err := os.OpenFile(historyFile, os.O_RDWR|os.O_CREATE, 0o600); err == nil {
		_, _ = editor.ReadHistory(history)
		defer func() {
			_ = history.Truncate(0)
			_, _ = editor.WriteHistory(io.NewOffsetWriter(history, 0))
			_ = history.Close()
		}()
	}
	signal.Reset(os.Interrupt) // it must no longer cancel ctx
	return untilDone(ctx, func() error { return s.converse(ctx, editor) })
}

func (s *Shell) converse(ctx context.Context, editor *liner.State) error {
	s.printf("counterd shell on %s\nType help for the commands, and exit to leave.\n", s.client.URL)
	lines := 0
	parser := syntax.NewParser(func(continued bool) (string, error) {
		suffix := '>'
		if continued {
			suffix = '*'
		}
		lines++
		line, err := editor.Prompt(fmt.Sprintf("counterd:%03d%c ", lines, suffix))
		if strings.TrimSpace(line) != "" {
			editor.AppendHistory(line)
		}
		return line + "\n", err
	})
	for {
		if err := s.out.Flush(); err != nil {
			return err
		}
		statement, err := parser.Next()
		switch _, isSyntax := errors.AsType[*syntax.Error](err); {
		case isSyntax:
			s.printError(err, "")
		case errors.Is(err, liner.ErrPromptAborted):
		case errors.Is(err, io.EOF):
			s.printf("\n")
			return s.out.Flush()
		case err != nil:
			return err
		default:
			interruptible, stop := signal.NotifyContext(ctx, os.Interrupt)
			err := s.execute(interruptible, statement)
			stop()
			if errors.Is(err, errExit) {
				return nil
			}
		}
	}
}

var (
	commandBeingTyped = regexp.MustCompile(`^(\s*(?:help\s+['"]?)?)\w*$`)
	tableBeingTyped   = regexp.MustCompile(`^(\s*\w+[\s(]+(['"]))[^'"]*$`)
	wordBeingTyped    = regexp.MustCompile(`^(\s*(\w+)[\s(]+['"]([^'"]*)['"].*?(['"]?))[\w.-]*$`)
)

// complete splits off the word that line ends in, and returns what it may become.
func (s *Shell) complete(ctx context.Context, line string) (head string, words []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if match := commandBeingTyped.FindStringSubmatch(line); match != nil {
		head, words = match[1], commandNames()
	} else if match := tableBeingTyped.FindStringSubmatch(line); match != nil {
		head = match[1]
		reply, _ := s.client.Tables.ListTables(ctx, &pb.ListTablesRequest{})
		for _, table := range reply.GetTables() {
			words = append(words, table.GetName()+match[2])
		}
	} else if match := wordBeingTyped.FindStringSubmatch(line); match != nil {
		head = match[1]
		words = s.argumentWords(ctx, match[2], match[3], match[4] != "", strings.Contains(head, "FILTER"))
	}
	return head, slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, line[len(head):]) })
}

// argumentWords offers families after a quote, settings elsewhere, and filters once FILTER was typed.
func (s *Shell) argumentWords(ctx context.Context, command, table string, quoted, inFilter bool) (words []string) {
	switch {
	case quoted:
		reply, _ := s.client.Tables.DescribeTable(ctx, &pb.DescribeTableRequest{Table: table})
		for _, family := range reply.GetTable().GetFamilies() {
			words = append(words, family.GetName())
		}
	case command == "create" || command == "alter":
		words = []string{"CHANGE_FEED", "METHOD", "NAME", "TTL"}
	case command == "deleteall":
		words = []string{"ROWPREFIXFILTER"}
	case command == "get":
		words = slices.Sorted(maps.Keys(new(reading).cellSettings()))
	case command == "scan" || command == "count":
		words = slices.Sorted(maps.Keys(new(reading).rowSettings()))
	}
	if inFilter {
		words = append(words, syntax.FilterNames()...)
	}
	return words
}
