package rig

import (
	"context"

	"google.golang.org/protobuf/proto"

	v1 "counterd/api/counterd/v1"
)

// QueryAll returns the rows of every page of a query.
func (s *Server) QueryAll(ctx context.Context, request *v1.QueryRequest) (rows []*v1.QueryRow, err error) {
	for {
		reply, err := s.Counters.Query(ctx, request)
		if err != nil {
			return nil, err
		}
		if rows = append(rows, reply.Rows...); reply.NextPageToken == "" {
			return rows, nil
		}
		request = proto.CloneOf(request)
		request.PageToken = reply.NextPageToken
	}
}
