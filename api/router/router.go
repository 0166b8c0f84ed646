// Package router stands between the network and the handlers of one port.
//
// A request reaches a handler only if its token has the route's role and the
// server has room for it. Each call holds a reservation on the memory budget
// until its reply is written: the router charges it for the request, and the
// handler for all else. A client that stalls is dropped, however long its call
// may otherwise last.
package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	counterdv1 "counterd/api/counterd/v1"
	"counterd/base/memory"
	"counterd/base/suggest"
)

const (
	// MaxRequestBytes bounds a request, or one message of a stream.
	MaxRequestBytes = 16 << 20
	// smallRequestBytes bounds a request to a page, or for health or reflection.
	smallRequestBytes = 4 << 10
)

// Config sets up a Router. Every field but AnyHost is required.
type Config struct {
	// AnyHost lets a server without tokens answer to any host name, and not
	// only to localhost and addresses.
	AnyHost bool
	// MaxCalls bounds the calls in progress and, apart from them, the open streams.
	MaxCalls int
	// Budget is the memory that calls and connections draw on. A handler finds its reservation with [memory.From].
	Budget *memory.Budget
	// ClientTimeout is how long a client may take to send a request, or to
	// accept the next part of a reply.
	ClientTimeout time.Duration
	// Code classifies a handler's error. The text of one that it calls
	// internal goes to the log instead of the client.
	Code func(error) connect.Code
	// Corrupt returns the damage that keeps the store from answering, or nil.
	Corrupt func() error
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Router serves RPCs in the Connect, gRPC and gRPC-Web protocols, and plain
// pages. All routes must be added before it serves.
type Router struct {
	config   Config
	methods  map[string]*method // by path
	services []string
	pages    *http.ServeMux
	tokens   atomic.Pointer[Tokens]
	errors   *connect.ErrorWriter
	origins  *http.CrossOriginProtection
	metrics  *metrics

	calls, streams quota
	// waiting bounds the bytes that calls hold outside the budget while they wait for it.
	waiting     quota
	connections *connections

	// stopping ends streams and waits, which would otherwise hold up a stop.
	stopping context.Context
	stop     context.CancelFunc
	// serving is held for reading by each request, so Serve can wait for all.
	serving sync.RWMutex
}

// method is one RPC.
type method struct {
	path     string
	handler  http.Handler
	role     Role
	maxBytes int64 // of one message
	// A stream may last for ever. An upload is one whose client sends many messages.
	stream, upload bool
	latency        prometheus.Observer
	failures       *prometheus.CounterVec // by code
}

// New returns a router that serves gRPC health and reflection, and asks for no token.
func New(config Config) *Router {
	r := &Router{
		config:  config,
		methods: map[string]*method{},
		pages:   http.NewServeMux(),
		errors:  connect.NewErrorWriter(),
		origins: http.NewCrossOriginProtection(),

		connections: newConnections(config.Budget),
	}
	r.setQuotas()
	r.stopping, r.stop = context.WithCancel(context.Background())
	r.metrics = newMetrics(r)
	r.tokens.Store(&Tokens{})

	path, handler := grpchealth.NewHandler(health{r}, connect.WithReadMaxBytes(smallRequestBytes))
	r.Handle(path, Public, handler)
	reflector := grpcreflect.NewReflector(grpcreflect.NamerFunc(func() []string { return r.services }))
	for _, newHandler := range []func(*grpcreflect.Reflector, ...connect.HandlerOption) (string, http.Handler){
		grpcreflect.NewHandlerV1, grpcreflect.NewHandlerV1Alpha,
	} {
		path, handler := newHandler(reflector, r.Options())
		r.addMethod(path+"ServerReflectionInfo", &method{handler: handler, role: Read, maxBytes: smallRequestBytes, stream: true, upload: true})
	}
	r.services = append(r.services, grpchealth.HealthV1ServiceName)
	return r
}

// Service adds a service, each method under the role that its .proto names:
//
//	r.Service(counterdv1connect.NewAdminServiceHandler(admin, r.Options()))
func (r *Router) Service(path string, handler http.Handler) {
	name := strings.Trim(path, "/")
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if err != nil {
		panic(fmt.Sprintf("router: service %s: %v", name, err))
	}
	r.services = append(r.services, name)
	methods := found.(protoreflect.ServiceDescriptor).Methods()
	for i := range methods.Len() {
		m := methods.Get(i)
		role := proto.GetExtension(m.Options(), counterdv1.E_Role).(Role)
		if role == counterdv1.Role_ROLE_UNSPECIFIED {
			role = Admin
		}
		r.addMethod(path+string(m.Name()), &method{
			handler:  handler,
			role:     role,
			maxBytes: MaxRequestBytes,
			stream:   m.IsStreamingClient() || m.IsStreamingServer(),
			upload:   m.IsStreamingClient(),
		})
	}
}

func (r *Router) addMethod(path string, m *method) {
	m.path = path
	m.latency, m.failures = r.metrics.forMethod(path)
	r.methods[path] = m
}

// Handle adds a plain page, under a pattern of [http.ServeMux]. Pages are
// served under overload too, so each must be cheap or limit itself.
func (r *Router) Handle(pattern string, role Role, handler http.Handler) {
	r.pages.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
		if err := r.authorize(request, role); err != nil {
			r.refuse(w, request, err)
			return
		}
		request.Body = http.MaxBytesReader(w, request.Body, smallRequestBytes)
		handler.ServeHTTP(&replyWriter{ResponseWriter: w, timeout: r.config.ClientTimeout, lasting: true}, request)
	})
}

// Stopping is done once the server has begun to stop. A handler that waits
// for something other than its own work must give up then.
func (r *Router) Stopping() context.Context { return r.stopping }

// Ready reports whether calls can be answered.
func (r *Router) Ready() bool { return r.stopping.Err() == nil && r.config.Corrupt() == nil }

// ErrStopping answers what a stop cuts short. Clients may retry it.
var ErrStopping = errors.New("the server is stopping")

func (r *Router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !r.serving.TryRLock() {
		r.refuse(w, request, connect.NewError(connect.CodeUnavailable, ErrStopping))
		return
	}
	defer r.serving.RUnlock()
	r.connections.noteRequest(w, request)
	m := r.methods[request.URL.Path]
	if m == nil {
		if strings.HasPrefix(request.URL.Path, "/counterd.") {
			hint := suggest.Hint(request.URL.Path, slices.Sorted(maps.Keys(r.methods)))
			r.refuse(w, request, refusal(connect.CodeUnimplemented, "no such method; %s", hint))
		} else {
			r.pages.ServeHTTP(w, request)
		}
		return
	}
	err := r.authorize(request, m.role)
	// This is what curl -d sends unless told otherwise. Connect would refuse it without a word.
	if err == nil && request.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		err = refusal(connect.CodeInvalidArgument, `send the header "Content-Type: application/json"`)
	}
	if err == nil {
		err = r.admit(m, w, request)
	}
	if err != nil {
		m.failures.WithLabelValues(err.Code().String()).Inc()
		r.refuse(w, request, err)
	}
}

func (r *Router) refuse(w http.ResponseWriter, request *http.Request, err *connect.Error) {
	if err.Code() == connect.CodeUnauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(r.config.ClientTimeout))
	_ = r.errors.Write(w, request, err) // the client has gone
}

func refusal(code connect.Code, format string, args ...any) *connect.Error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}
