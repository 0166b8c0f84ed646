package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"counterd/api/codec"
	"counterd/api/counterd/v1/counterdv1connect"
)

// Protocol is a way to call a server.
type Protocol int

// The protocols. Only gRPC uses HTTP/2.
const (
	ConnectProto Protocol = iota
	ConnectJSON
	GRPC
)

// Clients call the services of one server, all in the same way.
type Clients struct {
	Counters counterdv1connect.CounterServiceClient
	Tables   counterdv1connect.TableServiceClient
	Files    counterdv1connect.FileServiceClient
	Feed     counterdv1connect.FeedServiceClient
}

// Dial returns clients that speak the protocol to a server which the rig started.
func (s *Server) Dial(protocol Protocol, options ...connect.ClientOption) Clients {
	caller := s.HTTP
	options = append([]connect.ClientOption{connect.WithCodec(codec.Proto{})}, options...)
	switch protocol {
	case ConnectJSON:
		options = append(options, connect.WithProtoJSON())
	case GRPC:
		transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
		transport.Protocols.SetUnencryptedHTTP2(true)
		s.rig.Defer(transport.CloseIdleConnections)
		caller, options = &http.Client{Transport: transport}, append(options, connect.WithGRPC())
	}
	return Clients{
		counterdv1connect.NewCounterServiceClient(caller, s.URL, options...),
		counterdv1connect.NewTableServiceClient(caller, s.URL, options...),
		counterdv1connect.NewFileServiceClient(caller, s.URL, options...),
		counterdv1connect.NewFeedServiceClient(caller, s.URL, options...),
	}
}

// Over returns the client of counters that speaks the protocol.
func (s *Server) Over(protocol Protocol) counterdv1connect.CounterServiceClient {
	return s.Dial(protocol, connect.WithAcceptCompression("gzip", nil, nil)).Counters
}

// SumOf adds up the values in a batch's reply.
func SumOf[A interface{ GetValue() int64 }](answers []A) (sum int64) {
	for _, answer := range answers {
		sum += answer.GetValue()
	}
	return sum
}

// Fetch makes an HTTP request whose body, if any, is JSON.
func Fetch(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %.300s", method, url, response.Status, content)
	}
	return content, err
}
