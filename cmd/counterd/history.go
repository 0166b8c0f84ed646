package main

import (
	"context"
	"errors"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/ingest/files"
	"counterd/ingest/recount"
	"counterd/internal/client"
	"counterd/internal/importer"
)

// historyFlags are embedded in the commands that read a stream's history again.
type historyFlags struct {
	File       []string `group:"Imported files:" sep:"none" placeholder:"PATH" help:"A file that was imported, or a folder of them. May be repeated."`
	FileFormat string   `group:"Imported files:" enum:",jsonl,json,csv,tsv,text" default:"" placeholder:"FORMAT" help:"The --format that they were imported with, if any."`
	Columns    []string `group:"Imported files:" placeholder:"NAME" help:"The --columns that they were imported with, if any."`
	Encoding   string   `group:"Imported files:" placeholder:"NAME" help:"The --encoding that they were imported with, if any."`
	clientFlags
}

var errNoResult = errors.New("the server ended the call without a result")

// jobMessage is a message of an audit or a recount.
type jobMessage[T any] interface {
	*T
	GetProgress() *v1.ReplayProgress
}

// followJob starts an audit or a recount, shows its progress and sends the
// files that it asks for. It returns the job's last message, if there was any.
func followJob[Request, T any, Message jobMessage[T]](ctx context.Context, std *stdio, flags *historyFlags,
	start func(rpc.RecountServiceClient, context.Context, Request) (*connect.ServerStreamForClient[T], error), request Request,
) (last Message, err error) {
	inputs, err := files.List(flags.File, std.in)
	if err != nil {
		return nil, err
	}
	c, err := flags.connect()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	service := client.Service(c, rpc.NewRecountServiceClient)
	options := fileFlags{Encoding: flags.Encoding, Columns: flags.Columns}.options(flags.FileFormat)
	progress := std.progress()
	var leftOut []string
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		replies, err := start(service, ctx, request)
		if err != nil {
			return err
		}
		defer replies.Close()
		for replies.Receive() {
			last = replies.Msg()
			p := last.GetProgress()
			if p == nil {
				continue
			}
			progress.show("%s: %s of %s events (%d%%)", p.Step, humanize.Comma(p.Read), humanize.Comma(p.Total), p.Read*100/max(p.Total, 1))
			if p.Files != nil { // they are sent beside the call, whose progress must go on being read
				group.Go(func() (err error) {
					leftOut, err = importer.Resend(ctx, service, p.Files, inputs, options)
					return err
				})
			}
		}
		return replies.Err()
	})
	err = group.Wait()
	progress.clear()
	std.notes(leftOut)
	return last, err
}

// noteBuckets lists runs of buckets under a heading, if there are any.
func (s *stdio) noteBuckets(heading string, buckets *v1.BucketRuns) {
	if len(buckets.GetRuns()) == 0 {
		return
	}
	s.note("%s", heading)
	for _, run := range buckets.Runs {
		s.note("  %s", recount.Buckets{Rollup: run.Rollup, First: run.First, Last: run.Last, Reason: run.Reason})
	}
	if buckets.Omitted > 0 {
		s.note("  and %d more runs of buckets", buckets.Omitted)
	}
}
