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
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/app/program"
)

// flushWait lets a response whose turn has just finished reach its reader.
const flushWait = 500 * time.Millisecond

// httpServer listens from the start, so that a busy port is found at once and health checks get an answer while the
// dispatcher waits for NATS.
type httpServer struct {
	addr     string
	server   *http.Server
	serving  *task
	api      atomic.Pointer[http.Handler]
	reads    context.Context
	cutReads context.CancelFunc
	cutAll   context.CancelCauseFunc
}

func listenHTTP(addr string, log zerolog.Logger) (*httpServer, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, program.Usagef("%w; set TURNPIKE_HTTP_ADDR to a free address", err)
	}
	h := &httpServer{addr: listener.Addr().String()}
	base, cutAll := context.WithCancelCause(context.Background())
	h.cutAll = cutAll
	h.reads, h.cutReads = context.WithCancel(base)
	// There is no read or write timeout, since a response may stream for as long as its turn runs.
	h.server = &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return base }, ErrorLog: stdlog.New(warnings{log}, "", 0),
	}
	h.serving = startTask(func(context.Context) error {
		if err := h.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		return nil
	})
	return h, nil
}

func (h *httpServer) open(api http.Handler) { h.api.Store(&api) }

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch api := h.api.Load(); {
	case api == nil && r.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
	case api == nil:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Turnpike is starting, or waits for NATS; try again", http.StatusServiceUnavailable)
	case r.Method == http.MethodGet:
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(h.reads, cancel)()
		(*api).ServeHTTP(w, r.WithContext(ctx))
	default:
		(*api).ServeHTTP(w, r)
	}
}

// stop takes no new requests. It cuts event streams short, since their readers can resume anywhere, and gives callers
// that wait for an answer until the deadline. It may be called on nil.
func (h *httpServer) stop(deadline time.Time, abort <-chan struct{}) error {
	if h == nil {
		return nil
	}
	defer time.AfterFunc(flushWait, h.cutReads).Stop()
	shutdown := startTask(h.server.Shutdown)
	select {
	case <-shutdown.done:
	case <-time.After(max(time.Until(deadline), 2*flushWait)):
	case <-abort:
	}
	_ = shutdown.stop() // It can only say that connections are left, which Close ends.
	// The cause tells the API that these callers did not hang up, so their turns go on.
	h.cutAll(http.ErrServerClosed)
	h.server.Close()
	return h.serving.stop()
}

// warnings writes what net/http logs into our log.
type warnings struct{ log zerolog.Logger }

func (w warnings) Write(line []byte) (int, error) {
	w.log.Warn().Str("part", "http").Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
