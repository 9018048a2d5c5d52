package testfleet

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/httpapi"
	"github.com/turnpike/turnpike/internal/natsapi"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

// Dispatcher is a running dispatcher.
type Dispatcher struct {
	// Service is the dispatcher behind the two APIs.
	Service *dispatcher.Service
	// URL is the base of the HTTP API. It is empty without Options.HTTP.
	URL     string
	Metrics *prometheus.Registry

	stop func()
}

// StartDispatcher starts a dispatcher, and returns once it serves.
func (f *Fleet) StartDispatcher(changes ...Setting) (*Dispatcher, error) {
	p, err := f.newPart("dispatcher", changes)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), check.Timeout)
	defer cancel()
	d := &Dispatcher{Metrics: prometheus.NewRegistry()}
	d.Service, err = dispatcher.Start(ctx, dispatcher.Options{
		Conn: p.conn, Settings: p.settings, Config: p.config, Log: p.log, Metrics: d.Metrics,
		DiskFree: f.server.DiskFree,
	})
	if err != nil {
		p.conn.Close()
		return nil, err
	}
	stopNATSAPI, err := natsapi.Serve(p.conn, d.Service, p.settings, p.log)
	if err != nil {
		d.Service.Close()
		p.conn.Close()
		return nil, err
	}
	stopHTTPAPI := func() {}
	if f.Options.HTTP {
		stopHTTPAPI = d.serveHTTP(p)
	}
	d.stop = sync.OnceFunc(func() {
		stopHTTPAPI()
		stopNATSAPI()
		d.Service.Close()
		p.conn.Close()
	})
	f.onClose(func() error { d.Stop(); return nil })
	return d, nil
}

func (d *Dispatcher) serveHTTP(p part) (stop func()) {
	server := httptest.NewUnstartedServer(httpapi.New(httpapi.Options{
		Service: d.Service, OperatorToken: OperatorToken, Limits: p.settings.Limits,
		Origins: p.settings.HTTPOrigins, Metrics: d.Metrics, Log: p.log,
	}))
	requests, cancelRequests := context.WithCancelCause(context.Background())
	server.Config.BaseContext = func(net.Listener) context.Context { return requests }
	server.Start()
	d.URL = server.URL
	return func() {
		// This cause tells the API that the callers did not hang up, so their turns go on.
		cancelRequests(http.ErrServerClosed)
		server.CloseClientConnections()
		server.Close()
	}
}

// Stop stops the dispatcher, and cuts off its HTTP requests. It may be called more than once.
func (d *Dispatcher) Stop() { d.stop() }
