package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"

	v1 "counterd/api/counterd/v1"
	"counterd/counters/event"
	"counterd/ingest/files"
	"counterd/internal/client"
	"counterd/internal/importer"
	"counterd/internal/output"
)

func init() {
	register[importCmd](groupData, "import", "Count the events in files, each exactly once.")
}

type importCmd struct {
	Stream string   `arg:"" help:"The stream whose rules count the events."`
	Files  []string `arg:"" name:"file" sep:"none" help:"Files or folders; - is standard input. They may be in gzip or zstd."`
	Source string   `placeholder:"NAME" help:"Count one file as a source of its own, though it starts as another did."`
	Format string   `enum:",jsonl,json,csv,tsv,text" default:"" placeholder:"FORMAT" env:"COUNTERD_IMPORT_FORMAT" group:"Files:" help:"jsonl, json, csv, tsv or text. By default each file's content and name tell."`
	fileFlags
	clientFlags
}

// shownRejects is how many rejects an import lists.
const shownRejects = 10

func (cmd *importCmd) Run(ctx context.Context, std *stdio) error {
	inputs, err := files.List(cmd.Files, std.in)
	if err != nil {
		return err
	} else if cmd.Source != "" && len(inputs) > 1 {
		return misusef("--source names one file; with several, it would count again those that have been imported")
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	im, err := importer.New(ctx, c, cmd.Stream, cmd.options(cmd.Format))
	if err != nil {
		return err
	}

	var summary importSummary
	stopProgress := showProgress(std, im, inputs)
	for _, in := range inputs {
		result, err := im.Import(ctx, in, cmd.Source)
		summary.add(in.Name, &result, err)
		// An error in one file does not stop the others.
		if _, fromServer := errors.AsType[*connect.Error](err); fromServer || ctx.Err() != nil {
			summary.broken = true
			break
		}
	}
	stopProgress()
	if summary.Received > 0 && !summary.broken {
		summary.notes = append(summary.notes, streamWarnings(ctx, c, cmd.Stream)...)
	}
	return summary.print(std)
}

// streamWarnings returns the warnings in the status. They are optional, so a failure to get them is ignored.
func streamWarnings(ctx context.Context, c *client.Client, name string) []string {
	status, _ := c.Admin.GetStatus(ctx, &v1.GetStatusRequest{})
	for _, stream := range status.GetStreams() {
		if stream.Name == name {
			return stream.Warnings
		}
	}
	return nil
}

// importSummary gathers what became of each file.
type importSummary struct {
	event.Tally
	// known is the records that had been imported before.
	known          int64
	rejects, notes []string
	failures       []error
	// broken says that the import was cut off, so the tally is not whole.
	broken bool
}

func (s *importSummary) add(name string, result *importer.Result, err error) {
	note := func(format string, args ...any) { s.notes = append(s.notes, name+": "+fmt.Sprintf(format, args...)) }
	s.known += result.Skipped
	for _, reject := range result.Outcome.Rejects[:min(len(result.Outcome.Rejects), shownRejects-len(s.rejects))] {
		by := ""
		if reject.Rollup != "" {
			by = " by rollup " + reject.Rollup
		}
		s.rejects = append(s.rejects, fmt.Sprintf("%s, %s %d: rejected%s: %s", name, result.Unit, reject.Offset, by, reject.Message))
	}
	for _, text := range result.Notes {
		note("%s", text)
	}
	if result.Grown {
		note("%s %d was counted when only its start had been written, and is not counted again; `counterd recount` corrects that", result.Unit, result.Last)
	}
	switch tally := result.Outcome.Tally; {
	case !result.Uncountable:
		s.Add(tally)
	case tally.Rejected > 0:
		first := result.Outcome.Rejects[0]
		err = errors.Join(err, fmt.Errorf("nothing could be counted; %s %d: %s\nOf its %d new events, %d would be rejected and %d skipped. None was taken, so it can be imported again",
			result.Unit, first.Offset, first.Message, tally.Received, tally.Rejected, tally.Skipped))
	default:
		note("the stream's `where` skips all of its %d new events, so none was taken", tally.Received)
	}
	if err != nil {
		s.failures = append(s.failures, fmt.Errorf("%s: %w", name, err))
	} else if result.Skipped+result.Outcome.Received == 0 && result.Notes == nil {
		note("it holds no records")
	}
}

func (s *importSummary) print(std *stdio) error {
	if s.broken {
		return errors.Join(append(s.failures, errors.New("the import was cut off; run it again, and it goes on from the last record counted"))...)
	}
	fmt.Fprintf(std.out, "received %d: counted %d, rejected %d, duplicates %d, skipped %d\n", s.Received, s.Counted, s.Rejected, s.Duplicates, s.Skipped)
	if s.known > 0 {
		fmt.Fprintf(std.out, "already imported, and not counted again: %d\n", s.known)
	}
	for _, reject := range s.rejects {
		fmt.Fprintln(std.out, output.ForTerminal(reject))
	}
	if s.Rejected > shownRejects {
		fmt.Fprintln(std.out, "`counterd rejects` lists more.")
	}
	std.notes(s.notes)
	if s.failures == nil && s.Received+s.known == 0 {
		return errors.New("nothing could be counted")
	}
	return errors.Join(s.failures...)
}

// showProgress says how much of the inputs has been read, until stop is called.
func showProgress(std *stdio, im *importer.Importer, inputs []files.Input) (stop func()) {
	var total int64
	before := map[string]int64{}
	for _, in := range inputs {
		before[in.Name] = total
		total += in.Size
	}
	progress, ticks, done := std.progress(), time.Tick(200*time.Millisecond), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		defer progress.clear()
		for {
			select {
			case <-done:
				return
			case <-ticks:
			}
			in, read := im.Progress()
			read += before[in.Name]
			share := ""
			if !in.Pipe && total > 0 {
				share = fmt.Sprintf(" of %s (%d%%)", humanize.IBytes(uint64(total)), min(100, read*100/total))
			}
			progress.show("read %s%s, in %.40s", humanize.IBytes(uint64(read)), share, filepath.Base(in.Name))
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}
