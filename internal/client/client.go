// Package client connects to a counterd server.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	"counterd/api/codec"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/cafile"
)

// Config says which server to call, and as whom.
type Config struct {
	// Server is a URL. A bare host:port means plain HTTP.
	Server string
	Token  string
	// CAFile holds PEM certificates to trust instead of the system's.
	CAFile string
	// Timeout bounds each call that is not a stream, unless it is zero.
	Timeout time.Duration
}

// Client calls one server, and may be shared between goroutines.
type Client struct {
	Counters counterdv1connect.CounterServiceClient
	Tables   counterdv1connect.TableServiceClient
	Admin    counterdv1connect.AdminServiceClient
	Files    counterdv1connect.FileServiceClient

	// HTTP adds the token to every request.
	HTTP connect.HTTPClient
	// URL has no final slash.
	URL string

	transport *http.Transport
	options   []connect.ClientOption
}

// maxIdleConnections lets that many concurrent callers each keep a connection.
const maxIdleConnections = 1024

// New returns a client. It does not dial until the first call.
func New(config Config) (*Client, error) {
	server := config.Server
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the server must be a URL such as http://127.0.0.1:7070, with no user or password")
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: maxIdleConnections,
		IdleConnTimeout:     time.Minute,
	}
	if config.CAFile != "" {
		roots, err := cafile.Load(config.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	caller := &caller{transport: transport}
	if config.Token != "" {
		caller.authorization = []string{"Bearer " + config.Token}
	}
	c := &Client{HTTP: caller, URL: strings.TrimRight(server, "/"), transport: transport}
	c.options = []connect.ClientOption{connect.WithCodec(codec.Proto{}), connect.WithAcceptCompression("gzip", nil, nil)}
	if config.Timeout != 0 {
		c.options = append(c.options, connect.WithInterceptors(withTimeout(config.Timeout)))
	}
	c.Counters = Service(c, counterdv1connect.NewCounterServiceClient)
	c.Tables = Service(c, counterdv1connect.NewTableServiceClient, connect.WithResponseInitializer(reuseRows))
	c.Admin = Service(c, counterdv1connect.NewAdminServiceClient)
	c.Files = Service(c, counterdv1connect.NewFileServiceClient)
	return c, nil
}

// Service returns a client of any service of c's server, given its generated constructor.
func Service[T any](c *Client, constructor func(connect.HTTPClient, string, ...connect.ClientOption) T, more ...connect.ClientOption) T {
	return constructor(c.HTTP, c.URL, append(more, c.options...)...)
}

func withTimeout(timeout time.Duration) connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return next(ctx, request)
		}
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// caller follows no redirects, so the token goes to one server only.
type caller struct {
	transport     *http.Transport
	authorization []string
}

func (c *caller) Do(request *http.Request) (*http.Response, error) {
	if c.authorization != nil {
		request.Header["Authorization"] = c.authorization
	}
	if pipe, ok := request.Body.(*io.PipeReader); ok {
		request.Body = upload{pipe}
	}
	response, err := c.transport.RoundTrip(request)
	// A Connect error has a content type. A TLS server's answer to plain HTTP has none.
	if err == nil && response.StatusCode == http.StatusBadRequest && response.TLS == nil && response.Header.Get("Content-Type") == "" {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s; if the server has a certificate, its URL starts with https://", response.Status)
	}
	return response, err
}

// upload is the body of a streaming call. net/http would send it 32 KiB at a
// time, with three system calls and two goroutine switches for each.
type upload struct{ io.ReadCloser }

func (u upload) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(w, u.ReadCloser, make([]byte, 256<<10))
}
