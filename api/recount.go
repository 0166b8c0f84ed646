package api

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/ingest/files"
	"counterd/ingest/recount"
)

// Limits on what an audit or a recount lists.
const (
	defaultDifferences = 100
	maxDifferences     = 10_000
	maxBucketRuns      = 1000
)

const (
	// differenceMemory is for a difference whose row has a few hundred bytes.
	differenceMemory = 768
	// resultMemory is for the rest of a result: its runs of buckets, and its encoding.
	resultMemory = 1 << 20
)

// RecountService audits and rebuilds rollups.
type RecountService struct{ Jobs *recount.Service }

// Audit implements RecountService.
func (s *RecountService) Audit(ctx context.Context, request *v1.AuditRequest, replies *connect.ServerStream[v1.AuditResponse]) error {
	if request.Limit < 0 || request.Limit > maxDifferences {
		return fault.Invalid.Errorf("the limit must be from 1 to %d, not %d", maxDifferences, request.Limit)
	}
	// Reserved now, so that an audit is not refused when its work is done.
	limit := cmp.Or(int(request.Limit), defaultDifferences)
	if err := reserve(ctx, int64(limit)*differenceMemory+resultMemory); err != nil {
		return err
	}
	found, err := s.Jobs.Audit(ctx, request.Rollup, limit, recount.Caller{
		HasFiles: request.WithFiles,
		Tell:     func(p recount.Progress) error { return replies.Send(&v1.AuditResponse{Progress: replayProgress(p)}) },
	})
	if err != nil {
		return err
	}
	result := &v1.AuditResult{Events: found.Events, Checked: found.Checked, Differing: found.Differing, Unchecked: found.Unchecked,
		Uncovered: bucketRuns(found.Uncovered), Notes: found.Notes, Gaps: describeLosses(found.Losses, found.Oldest)}
	for _, d := range found.Differences {
		for _, text := range []*string{&d.Row, &d.Counter, d.Stored} { // a damaged cell may hold any bytes
			if text != nil {
				*text = validText(*text)
			}
		}
		result.Differences = append(result.Differences, &v1.CellDifference{Row: d.Row, Counter: d.Counter, Stored: d.Stored, Recounted: d.Recounted})
	}
	return replies.Send(&v1.AuditResponse{Result: result})
}

// Recount implements RecountService.
func (s *RecountService) Recount(ctx context.Context, request *v1.RecountRequest, replies *connect.ServerStream[v1.RecountResponse]) error {
	if err := reserve(ctx, resultMemory); err != nil {
		return err
	}
	done, err := s.Jobs.Recount(ctx, request.Rollups, request.KeepUncovered, recount.Caller{
		HasFiles: request.WithFiles,
		Tell:     func(p recount.Progress) error { return replies.Send(&v1.RecountResponse{Progress: replayProgress(p)}) },
	})
	if err != nil {
		return err
	}
	return replies.Send(&v1.RecountResponse{Result: &v1.RecountResult{
		Events: done.Events, Kept: bucketRuns(done.Kept), Partial: bucketRuns(done.Partial), Notes: done.Notes,
	}})
}

// ResendFile implements RecountService.
func (s *RecountService) ResendFile(ctx context.Context, request *v1.ResendFileRequest) (*v1.ResendFileResponse, error) {
	if request.End {
		return &v1.ResendFileResponse{}, s.Jobs.EndFiles(request.Job)
	}
	if _, err := reserveRecords(ctx, request.Lines, request.Faults); err != nil {
		return nil, err
	}
	chunk := &files.Chunk{Lines: request.Lines, First: request.First, Faults: request.Faults, Time: request.Time}
	return &v1.ResendFileResponse{}, s.Jobs.AddFile(request.Job, request.Reader, chunk)
}

func replayProgress(p recount.Progress) *v1.ReplayProgress {
	message := &v1.ReplayProgress{Step: p.Step, Read: p.Read, Total: p.Total}
	if p.Files != nil {
		message.Files = &v1.FilesWanted{Job: p.Files.Job, Positions: p.Files.Positions, SameLines: p.Files.SameLines}
		message.Files.Fields = describeInputs(p.Files.Fields)
	}
	return message
}

func bucketRuns(runs []recount.Buckets) *v1.BucketRuns {
	shown := runs[:min(len(runs), maxBucketRuns)]
	message := &v1.BucketRuns{Omitted: int64(len(runs) - len(shown))}
	for _, run := range shown {
		message.Runs = append(message.Runs, &v1.BucketRun{Rollup: run.Rollup, First: run.First, Last: run.Last, Reason: run.Reason})
	}
	return message
}
