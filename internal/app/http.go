package app

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/httpapi"
	"github.com/turnpike/turnpike/internal/httpapi/connections"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

// flushWait is how long a stopping server leaves GET requests open, so that the response for a turn that has just
// finished can reach its reader.
const flushWait = 500 * time.Millisecond

// httpServer listens from the start, so that a busy port is found at once and health checks get an answer while the
// dispatcher waits for NATS.
type httpServer struct {
	addr    string
	server  *http.Server
	serving *background
	// api is nil until the dispatcher is ready, and starting answers in its place.
	api      atomic.Pointer[http.Handler]
	starting http.Handler
	// cancelGets ends the GET requests, which include the event streams, and cancelAll ends every request.
	getsCtx    context.Context
	cancelGets context.CancelFunc
	cancelAll  context.CancelCauseFunc
}

func listenHTTP(addr string, origins []string, log zerolog.Logger) (*httpServer, error) {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	table := connections.NewTable(connections.CapFor(files.Cur))
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, program.Usagef("%w; set TURNPIKE_HTTP_ADDR to a free address", err)
	}
	h := &httpServer{addr: listener.Addr().String()}
	h.starting = httpapi.AllowOrigins(origins, http.HandlerFunc(starting))
	base, cancelAll := context.WithCancelCause(context.Background())
	h.cancelAll = cancelAll
	h.getsCtx, h.cancelGets = context.WithCancel(base)
	// There is no read or write timeout, since a response may stream for as long as its turn runs.
	h.server = &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return base },
		ConnContext: table.Add, ConnState: table.Changed,
		ErrorLog: stdlog.New(warningWriter{log}, "", 0),
	}
	h.serving = startBackground(func(context.Context) error {
		if err := h.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		return nil
	})
	return h, nil
}

// open starts passing requests to the API.
func (h *httpServer) open(api http.Handler) { h.api.Store(&api) }

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		// net/http waits for the body even of a request that is refused unread. Reading it allows more time.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(httpio.BodyTimeout)) // Fails only if closed.
	}
	api := h.api.Load()
	switch {
	case api == nil && r.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
	case api == nil:
		h.starting.ServeHTTP(w, r)
	case r.Method == http.MethodGet:
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(h.getsCtx, cancel)()
		(*api).ServeHTTP(w, r.WithContext(ctx))
	default:
		(*api).ServeHTTP(w, r)
	}
}

func starting(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, "Turnpike is starting, or waits for NATS; try again", http.StatusServiceUnavailable)
}

// stop shuts the server down. It ends event streams early, since their readers can resume on any dispatcher, and gives
// callers that wait for an answer until the deadline. It may be called on nil.
func (h *httpServer) stop(deadline time.Time, abort <-chan struct{}) error {
	if h == nil {
		return nil
	}
	defer time.AfterFunc(flushWait, h.cancelGets).Stop()
	shutdown := startBackground(h.server.Shutdown)
	select {
	case <-shutdown.done:
	case <-time.After(max(time.Until(deadline), 2*flushWait)):
	case <-abort:
	}
	_ = shutdown.stop() // Its only error is that connections are left, and Close ends those.
	// The cause tells the API that these callers did not hang up, so their turns go on.
	h.cancelAll(http.ErrServerClosed)
	h.server.Close()
	return h.serving.stop()
}

// warningWriter writes what net/http logs into our log.
type warningWriter struct{ log zerolog.Logger }

func (w warningWriter) Write(line []byte) (int, error) {
	w.log.Warn().Str("part", "http").Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
