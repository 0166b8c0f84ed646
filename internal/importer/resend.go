package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/ingest/files"
)

// Resend gives an audit or a recount what was imported of each input. Its notes
// name the inputs that it left out, and the imports that no input holds.
func Resend(ctx context.Context, service rpc.RecountServiceClient, wanted *v1.FilesWanted, inputs []files.Input, options files.Options) (notes []string, err error) {
	positions, err := files.DecodePositions(wanted.Positions)
	if err != nil {
		return nil, err
	}
	options.Fields = fields(wanted.Fields)
	s := resender{service: service, wanted: wanted, options: options, byKey: map[string][]files.Position{}, sent: map[string]bool{}}
	for _, p := range positions {
		key := p.Reader[:min(len(p.Reader), files.KeySize)]
		s.byKey[key] = append(s.byKey[key], p)
	}
	for _, input := range inputs {
		why, err := s.sendFile(ctx, input)
		if err != nil {
			return s.notes, fmt.Errorf("%s: %w", input.Name, err)
		} else if why != "" {
			s.notes = append(s.notes, input.Name+" is left out: "+why)
		}
	}
	notes = s.notes
	var lacking []string
	for _, p := range positions {
		if !s.sent[p.Reader] {
			lacking = append(lacking, p.Name())
		}
	}
	if len(lacking) > 0 {
		notes = append(notes, fmt.Sprintf("imported files not given (%d): %.1000s", len(lacking), strings.Join(lacking, ", ")))
	}
	_, err = service.ResendFile(ctx, &v1.ResendFileRequest{Job: wanted.Job, End: true})
	return notes, err
}

type resender struct {
	service rpc.RecountServiceClient
	wanted  *v1.FilesWanted
	options files.Options
	byKey   map[string][]files.Position
	sent    map[string]bool // by reader
	notes   []string
}

// sendFile sends a file for each import that it holds: there may be several,
// under --source. If it holds none, leftOut says why.
func (s *resender) sendFile(ctx context.Context, input files.Input) (leftOut string, err error) {
	f, err := files.Open(ctx, input, s.options)
	if err != nil {
		// An import of its folder passed over it too. If it was imported after all, its buckets show as uncovered.
		return err.Error(), ctx.Err()
	}
	defer f.Close()
	leftOut = "it does not hold all of any file that was imported into this stream"
	var known []files.Position
	for _, key := range f.Keys() {
		known = append(known, s.byKey[key]...)
	}
	for _, p := range known {
		if err := f.Rewind(); err != nil {
			return "", err
		}
		switch match, err := f.Resume([]files.Position{p}, ""); {
		case errors.Is(err, files.ErrDiffers), match.Shorter, err == nil && match.Stored == nil:
			continue
		case err != nil:
			return "", err
		case match.Moved && s.wanted.SameLines:
			return "", errors.New("its records stand on other lines than when they were imported, so its duplicates cannot be told; give the copy that was imported")
		}
		if leftOut = ""; !s.sent[p.Reader] {
			s.sent[p.Reader] = true
			if err := s.sendRecords(ctx, f, p); err != nil {
				return "", err
			}
			for _, note := range f.Notes() {
				s.notes = append(s.notes, input.Name+": "+note)
			}
		}
	}
	return leftOut, nil
}

// sendRecords reads each chunk while the server sums the one before.
func (s *resender) sendRecords(ctx context.Context, f *files.File, p files.Position) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(1)
	err := f.Replay(p, func(c *files.Chunk) error {
		request := &v1.ResendFileRequest{Job: s.wanted.Job, Reader: p.Reader, Lines: bytes.Clone(c.Lines), First: c.First, Faults: c.Faults, Time: c.Time}
		calls.Go(func() error {
			_, err := s.service.ResendFile(ctx, request)
			return err
		})
		return ctx.Err()
	})
	return cmp.Or(calls.Wait(), err)
}
