package search

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"counterd/internal/config"
)

const (
	// callTimeout outlasts the minute for which a cluster waits for a shard, so that it can say so.
	callTimeout   = 75 * time.Second
	maxReplyBytes = 32 << 20
	maxReasonSize = 400
)

// cluster calls the server of one index. Its errors hold no secret.
type cluster struct {
	config.Index
	// transport is called directly, so no redirect can take the login elsewhere.
	transport     *http.Transport
	connections   *semaphore.Weighted // for bulk requests
	itemsFailing  atomic.Bool         // an item of the last bulk request failed
	authorization string
	secrets       []string
}

func newCluster(index config.Index) (*cluster, error) {
	password, passwordErr := index.Password.Read()
	key, keyErr := index.APIKey.Read()
	tlsConfig, tlsErr := index.TLS.Load()
	c := &cluster{Index: index, connections: semaphore.NewWeighted(bulkConnections), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: bulkConnections,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}}
	switch {
	case password != "":
		login := base64.StdEncoding.EncodeToString([]byte(index.Username + ":" + password))
		c.authorization, c.secrets = "Basic "+login, []string{login, password}
	case key != "":
		c.authorization, c.secrets = "ApiKey "+key, []string{key}
	}
	return c, errors.Join(passwordErr, keyErr, tlsErr)
}

// problem is how a cluster describes the failure of a request, or of one item.
type problem struct {
	Type     string `json:"type"`
	Reason   string `json:"reason"`
	CausedBy struct {
		Type   string `json:"type"`
		Reason string `json:"reason"`
	} `json:"caused_by"`
}

// blamesDocument reports whether a document does not fit the mapping, so that sending
// it again is no use. The status cannot tell: a missing ingest pipeline is a 400 too.
func (p problem) blamesDocument() bool {
	switch p.Type {
	case "mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception":
		return true
	}
	return p.CausedBy.Type == "max_bytes_length_exceeded_exception" // a term too long for Lucene
}

func (c *cluster) describe(p problem) string {
	text := p.Type
	for _, reason := range []string{p.Reason, p.CausedBy.Reason} {
		if reason != "" {
			text += ": " + reason
		}
	}
	return c.scrub(text)
}

// scrub makes a server's words fit to show. A proxy may echo the request's headers.
func (c *cluster) scrub(text string) string {
	for _, secret := range c.secrets {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return strings.ToValidUTF8(text[:min(len(text), maxReasonSize)], "")
}

// statusError is a reply other than success.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}

// object is a JSON object of a request.
type object = map[string]any

// call sends a request as JSON, unless it is nil, and decodes the reply likewise.
func (c *cluster) call(ctx context.Context, method, path string, request object, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	return c.send(ctx, method, path, "application/json", body, reply)
}

func (c *cluster) send(ctx context.Context, method, path, contentType string, body []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	what := method + " " + request.URL.Path
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %s", what, c.scrub(err.Error()))
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	switch {
	case response.StatusCode >= 300:
		return c.refusal(what, response.StatusCode, content)
	case err != nil:
		return fmt.Errorf("%s: %s", what, c.scrub(err.Error()))
	case reply != nil && json.Unmarshal(content, reply) != nil:
		return fmt.Errorf("%s: the reply is not that of Elasticsearch or OpenSearch; check the url", what)
	}
	return nil
}

func (c *cluster) refusal(what string, status int, content []byte) error {
	text := fmt.Sprintf("%s: %d %s", what, status, http.StatusText(status))
	var reply struct{ Error problem }
	_ = json.Unmarshal(content, &reply) // a proxy's page is not worth quoting
	switch {
	case status < 400:
		text += "; redirects are not followed, so set url to the cluster itself"
	case status == http.StatusUnauthorized:
		text += "; check the index's username and password, or its apiKey"
	case reply.Error.Type != "":
		text += ": " + c.describe(reply.Error)
	}
	return &statusError{status, text}
}
