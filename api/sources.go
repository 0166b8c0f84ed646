package api

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "counterd/api/counterd/v1"
	"counterd/ingest/kafka"
)

// Sources are the readers that feed streams from Kafka. A stream that has
// none is always caught up.
type Sources interface {
	// Describe adds the lag, the partitions and any trouble to a stream's status.
	Describe(status *v1.StreamStatus)
	Progress(stream string) Progress
	// Wait returns once the streams have counted the given records and, if all
	// is set, whatever Kafka holds now.
	Wait(ctx context.Context, streams []string, all bool, offsets []*v1.Offset) error
	Reposition(context.Context, *v1.RepositionRequest) (*v1.RepositionResponse, error)
}

// Progress is how much of its topics a stream has counted.
type Progress struct {
	Lag      int64
	LagKnown bool
	Reached  *timestamppb.Timestamp
	Losses   []kafka.GapReport
}

// describeLosses returns the gaps in a stream's topics that may affect the counts from a time on.
func describeLosses(losses []kafka.GapReport, from time.Time) (gaps []*v1.Gap) {
	for _, loss := range losses {
		if loss.Affects(from) {
			gaps = append(gaps, &v1.Gap{Kind: loss.Kind, Message: loss.Message})
		}
	}
	return gaps
}
