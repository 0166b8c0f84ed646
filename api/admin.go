package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/version"
	"counterd/counters/event"
	"counterd/counters/rollup"
	"counterd/engine"
	"counterd/ingest"
)

const (
	defaultRejects = 100
	// rejectMemory is for a reject with the longest event that is kept.
	rejectMemory = 2 << 10
	// withheldMessage stands for a reject's own message, which may quote the event.
	withheldMessage = "only an admin token is shown the event and its message"
)

// AdminService shows and steers the server.
type AdminService struct {
	Engine  *engine.Engine
	Ingest  *ingest.Service
	Sources Sources
	Started time.Time
	// ConfigError returns why the last reload was refused, or nil.
	ConfigError func() error
	Indexes     func() ([]*v1.IndexStatus, error)
	// IsAdmin reports whether the caller has the admin role.
	IsAdmin func(context.Context) bool
}

// GetStatus implements AdminService.
func (s *AdminService) GetStatus(ctx context.Context, _ *v1.GetStatusRequest) (*v1.GetStatusResponse, error) {
	stats, err := s.Engine.Stats()
	if err != nil {
		return nil, err
	}
	reply := &v1.GetStatusResponse{
		Version: version.String(), Started: timestamppb.New(s.Started), ConfigError: errorText(s.ConfigError()),
		ClockWarning: s.Engine.Clock().Warning(),
		Disk:         &v1.DiskStatus{UsedBytes: int64(stats.DiskBytes), FreeBytes: stats.FreeDiskBytes, Low: stats.DiskLow},
	}
	for _, stream := range s.Ingest.Streams() {
		// The lag is read first, so that a reply which shows no lag has the final tallies.
		out := &v1.StreamStatus{Name: stream.Name()}
		s.Sources.Describe(out)
		status := stream.Status()
		out.Received, out.Counted, out.Rejected = status.Received, status.Counted, status.Rejected
		out.Duplicates, out.Skipped, out.WithoutId = status.Duplicates, status.Skipped, status.WithoutID
		out.Error, out.Stopped = cmp.Or(errorText(status.Err), out.Error), out.Stopped || status.Stopped
		out.Warnings = append(out.Warnings, status.Warnings...)
		for _, cause := range status.Causes {
			out.Rejects = append(out.Rejects, &v1.RejectTally{Reason: cause.Reason, Rollup: cause.Rollup, Count: cause.Count})
		}
		reply.Streams = append(reply.Streams, out)
	}
	if reply.Indexes, err = s.Indexes(); err != nil {
		return reply, err
	}
	return reserveReply(ctx, reply)
}

// ListRollups implements AdminService.
func (s *AdminService) ListRollups(ctx context.Context, _ *v1.ListRollupsRequest) (*v1.ListRollupsResponse, error) {
	reply := new(v1.ListRollupsResponse)
	for _, table := range s.Engine.Tables() {
		if !rollup.IsRollup(table) || table.Hidden() {
			continue
		}
		rollup, err := rollup.Of(table)
		if err != nil {
			return nil, err
		}
		def := rollup.Def
		out := &v1.Rollup{
			Name: rollup.Name, Stream: def.Stream, By: def.By, Zone: cmp.Or(def.Zone, "UTC"),
			Keep: map[string]*durationpb.Duration{}, Removed: rollup.Retired,
		}
		for _, size := range rollup.Sizes {
			out.Every = append(out.Every, size.String())
		}
		for size, keep := range def.Keep {
			out.Keep[size] = durationpb.New(keep)
		}
		for _, counter := range rollup.Counters {
			out.Counters = append(out.Counters, &v1.RollupCounter{Name: counter.Name, Kind: counter.KindName()})
		}
		reply.Rollups = append(reply.Rollups, out)
	}
	return reserveReply(ctx, reply)
}

// ListRejects implements AdminService.
func (s *AdminService) ListRejects(ctx context.Context, request *v1.ListRejectsRequest) (*v1.ListRejectsResponse, error) {
	limit := int(cmp.Or(request.Limit, defaultRejects))
	if limit < 0 {
		return nil, fault.Invalid.Errorf("limit %d is negative", limit)
	}
	streams := s.Ingest.Streams()
	if request.Stream != "" {
		stream, err := s.Ingest.Stream(request.Stream)
		if err != nil {
			return nil, err
		}
		streams = []*ingest.Stream{stream}
	}
	// At any time it holds the newest so far, and those of one more stream.
	ofOne := min(limit, event.KeptRejects)
	held := min(limit+ofOne, len(streams)*ofOne)
	if err := reserve(ctx, int64(held)*rejectMemory+codec.EncodeMemory(held*100)); err != nil {
		return nil, err
	}
	var all []*v1.Reject
	for _, stream := range streams {
		rejects, err := stream.Rejects(limit)
		if err != nil {
			return nil, err
		}
		all = append(all, describeRejects(stream.Name(), rejects)...)
		if len(streams) > 1 {
			slices.SortStableFunc(all, func(a, b *v1.Reject) int { return b.Time.AsTime().Compare(a.Time.AsTime()) })
		}
		all = slices.Delete(all, min(limit, len(all)), len(all))
	}
	// An event holds fields that no rollup shows, such as addresses.
	if !s.IsAdmin(ctx) {
		for _, reject := range all {
			reject.Message, reject.Event = withheldMessage, ""
		}
	}
	return &v1.ListRejectsResponse{Rejects: all}, nil
}

// Reposition implements AdminService.
func (s *AdminService) Reposition(ctx context.Context, request *v1.RepositionRequest) (*v1.RepositionResponse, error) {
	if _, err := s.Ingest.Stream(request.Stream); err != nil {
		return nil, err
	}
	return s.Sources.Reposition(ctx, request)
}

func describeRejects(stream string, rejects []event.Reject) (described []*v1.Reject) {
	for _, r := range rejects {
		described = append(described, &v1.Reject{
			Stream: stream, Source: r.Source, Reader: validText(r.Reader), Offset: r.Offset, Time: Timestamp(r.Time),
			Rollup: r.Rollup, Reason: r.Reason, Message: validText(r.Message), Event: validText(r.Event),
		})
	}
	return described
}

// Timestamp converts Unix milliseconds. It returns nil for zero, and for what
// a producer may have written but JSON cannot express.
func Timestamp(unixMilli int64) *timestamppb.Timestamp {
	if t := timestamppb.New(time.UnixMilli(unixMilli)); unixMilli != 0 && t.IsValid() {
		return t
	}
	return nil
}

// validText makes any bytes fit for a protobuf string.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return validText(err.Error())
}
