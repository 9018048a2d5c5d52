// Package bridge is the MCP server on loopback through which a CLI calls the worker's own tools.
package bridge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
)

// Bridge serves each running turn its own tools. It is safe for concurrent use.
type Bridge struct {
	mutex sync.Mutex
	// grants is keyed by the token's hash, so that the time of a lookup says nothing about a token.
	grants  map[[sha256.Size]byte]*grant
	server  *http.Server
	serving sync.WaitGroup
	url     string
	closed  bool
}

// grant is one token's access for one turn.
type grant struct {
	cancel context.CancelFunc
	// handler is built on first use, since most turns call no tool.
	handler func() (http.Handler, error)
}

// New returns a bridge that opens no port until Server is called.
func New() *Bridge { return &Bridge{grants: map[[sha256.Size]byte]*grant{}} }

// Server returns the entry that offers the tools to a CLI. It is equal for equal tools, so a warm process can keep it.
func (b *Bridge) Server(tools []Tool) (backends.MCPServer, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return backends.MCPServer{}, errors.New("the MCP bridge is closed")
	}
	if b.server == nil {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return backends.MCPServer{}, fmt.Errorf("open the MCP bridge on loopback: %w", err)
		}
		routes := http.NewServeMux()
		// Any other method gets 405 and not 401, which would make a warm CLI between turns give the bridge up.
		routes.HandleFunc("POST /mcp", b.serve)
		b.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
		b.url = "http://" + listener.Addr().String() + "/mcp"
		b.serving.Go(func() { _ = b.server.Serve(listener) }) // Serve retries what can pass, and returns on Close.
	}
	server := backends.MCPServer{Name: backends.BridgeName, URL: b.url, Tools: []backends.BridgeTool{}}
	for _, tool := range tools {
		server.Tools = append(server.Tools, backends.BridgeTool{Name: tool.Name, ReadOnly: tool.ReadOnly})
	}
	return server, nil
}

// Authorize lets the token call the tools, within the scope, until revoke is called or the token is authorized anew.
// Either cancels the calls that are running. The tools must have passed Check.
func (b *Bridge) Authorize(token string, scope Scope, tools []Tool) (revoke func()) {
	lifetime, cancel := context.WithCancel(context.Background())
	access := &grant{cancel: cancel, handler: sync.OnceValues(func() (http.Handler, error) { return newHandler(lifetime, scope, tools) })}
	key := sha256.Sum256([]byte(token))

	b.mutex.Lock()
	defer b.mutex.Unlock()
	if earlier := b.grants[key]; earlier != nil {
		earlier.cancel()
	}
	b.grants[key] = access
	return func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		cancel()
		if b.grants[key] == access {
			delete(b.grants, key)
		}
	}
}

// Close revokes every token and closes the port.
func (b *Bridge) Close() {
	b.mutex.Lock()
	b.closed = true
	for _, access := range b.grants {
		access.cancel()
	}
	clear(b.grants)
	server := b.server
	b.mutex.Unlock()
	if server != nil {
		server.Close()
	}
	b.serving.Wait()
}

func (b *Bridge) serve(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	b.mutex.Lock()
	access := b.grants[sha256.Sum256([]byte(token))]
	b.mutex.Unlock()
	if access == nil || token == "" || !strings.EqualFold(scheme, "Bearer") {
		http.Error(w, "this token is unknown, or its turn has ended", http.StatusUnauthorized)
		return
	}
	handler, err := access.handler()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	handler.ServeHTTP(w, r)
}

// newHandler keeps no MCP session, so that a connection which a CLI opened in an earlier turn needs nothing from that turn.
func newHandler(lifetime context.Context, scope Scope, tools []Tool) (http.Handler, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: backends.BridgeName, Title: "Turnpike", Version: "1"},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	for _, tool := range tools {
		if err := tool.addTo(lifetime, server, scope); err != nil {
			return nil, err
		}
	}
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, PropagateRequestCancellation: true}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options), nil
}
