package mcpsse

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const (
	// askTimeout is the longest that a turn waits to learn a server's transport.
	askTimeout = 5 * time.Second
	// askGap is how long a server that gave no clear answer is left alone.
	askGap = time.Minute

	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26",` +
		`"capabilities":{},"clientInfo":{"name":"turnpike","version":"1"}}}`
)

type transport int

const (
	unclear transport = iota
	streamable
	legacy
)

// Detector finds out which transport a server speaks, and remembers it. The zero Detector is ready for concurrent use.
type Detector struct {
	mutex sync.Mutex
	// findings are kept by a hash of the server's address and headers.
	findings map[string]*finding
}

// finding is one asking of a server. Its other fields are set before done is closed.
type finding struct {
	done      chan struct{}
	transport transport
	at        time.Time
}

// Resolve returns the servers, with SSE set on each whose transport was unknown and turns out to be that. One that
// gives no clear answer counts as streamable for now, and the CLI then reports why it cannot connect.
func (d *Detector) Resolve(ctx context.Context, servers []backends.MCPServer) []backends.MCPServer {
	pending := map[int]*finding{}
	for i, server := range servers {
		if server.TransportUnknown {
			pending[i] = d.find(server)
		}
	}
	servers = slices.Clone(servers)
	for i, found := range pending {
		select {
		case <-found.done:
			servers[i].SSE = found.transport == legacy
		case <-ctx.Done():
		}
	}
	return servers
}

// find asks in the background, so that a turn which is cancelled does not spoil the answer for the others.
func (d *Detector) find(server backends.MCPServer) *finding {
	key := turn.Hash(fmt.Sprintf("%q %q", server.URL, server.Headers))
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if found := d.findings[key]; found != nil && !found.isStale() {
		return found
	}
	if d.findings == nil {
		d.findings = map[string]*finding{}
	}
	found := &finding{done: make(chan struct{})}
	d.findings[key] = found
	go func() {
		defer close(found.done)
		found.transport = ask(server)
		found.at = time.Now()
	}()
	return found
}

func (f *finding) isStale() bool {
	select {
	case <-f.done:
		return f.transport == unclear && time.Since(f.at) > askGap
	default:
		return false
	}
}

// ask follows the protocol's own advice: a server that refuses a POST, and opens a GET with the event "endpoint",
// speaks SSE.
func ask(server backends.MCPServer) transport {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	client := newClient(server.URL, server.Headers)
	send := func(method, body string, header http.Header) (found transport, session string) {
		request, err := http.NewRequestWithContext(ctx, method, server.URL, strings.NewReader(body))
		if err != nil {
			return unclear, ""
		}
		request.Header, request.Close = header, true
		response, err := client.Do(request)
		if err != nil {
			return unclear, ""
		}
		defer response.Body.Close()
		return transportOf(response), response.Header.Get("Mcp-Session-Id")
	}
	found, session := send(http.MethodPost, initialize, http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	})
	if session != "" {
		send(http.MethodDelete, "", http.Header{"Mcp-Session-Id": {session}})
	}
	if found != unclear {
		return found
	}
	if found, _ = send(http.MethodGet, "", http.Header{"Accept": {"text/event-stream"}}); found == legacy {
		return legacy
	}
	return unclear
}

func transportOf(response *http.Response) transport {
	kind := response.Header.Get("Content-Type")
	switch {
	case response.StatusCode != http.StatusOK:
	case strings.HasPrefix(kind, "application/json"):
		return streamable
	case strings.HasPrefix(kind, "text/event-stream"):
		for event, err := range sse.Read(response.Body, nil) {
			switch {
			case err != nil:
			case event.Type == "endpoint":
				return legacy
			case event.Data != "":
				return streamable
			}
		}
	}
	return unclear
}
