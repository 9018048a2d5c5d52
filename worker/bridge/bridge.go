// Package bridge is the worker's own MCP server, through which a CLI calls tools that are written in Go. It listens on
// loopback. Each CLI process has a bearer token, which works only while that process runs a turn.
//
// A plugin needs only [Tool] and [Scope]: it passes its tools in the worker's options, and the worker runs the bridge.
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
	// tokens is keyed by each token's hash, so that the duration of a lookup reveals nothing about a token.
	tokens  map[[sha256.Size]byte]*tokenAccess
	server  *http.Server
	serving sync.WaitGroup
	url     string
	closed  bool
}

// tokenAccess is what one token may call during one turn.
type tokenAccess struct {
	cancel context.CancelFunc
	// handler is built on first use, since most turns call no tool.
	handler func() (http.Handler, error)
}

// New returns a bridge that opens no port until Server is called.
func New() *Bridge { return &Bridge{tokens: map[[sha256.Size]byte]*tokenAccess{}} }

// Server returns the entry for a CLI's MCP config that offers these tools, and opens the port if it is not open yet.
// Equal tools give an equal entry, so a warm process need not be restarted for its next turn.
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
		// Any other method gets 405, whatever its token. A warm CLI sends a GET between turns, when its token is not
		// valid, and would stop using the bridge after a 401.
		routes.HandleFunc("POST /mcp", b.serve)
		b.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
		b.url = "http://" + listener.Addr().String() + "/mcp"
		// Serve retries transient errors by itself, and returns when Close is called.
		b.serving.Go(func() { _ = b.server.Serve(listener) })
	}
	server := backends.MCPServer{Name: backends.BridgeName, URL: b.url, Tools: []backends.BridgeTool{}}
	for _, tool := range tools {
		server.Tools = append(server.Tools, backends.BridgeTool{Name: tool.Name, ReadOnly: tool.ReadOnly})
	}
	return server, nil
}

// Authorize lets the token call the tools within the scope, until revoke is called or the same token is authorized
// again. Both of those cancel the calls that are running. The tools must have passed Check.
func (b *Bridge) Authorize(token string, scope Scope, tools []Tool) (revoke func()) {
	lifetime, cancel := context.WithCancel(context.Background())
	handler := sync.OnceValues(func() (http.Handler, error) { return newHandler(lifetime, scope, tools) })
	access := &tokenAccess{cancel: cancel, handler: handler}
	key := sha256.Sum256([]byte(token))

	b.mutex.Lock()
	defer b.mutex.Unlock()
	if earlier := b.tokens[key]; earlier != nil {
		earlier.cancel()
	}
	b.tokens[key] = access
	return func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		cancel()
		if b.tokens[key] == access {
			delete(b.tokens, key)
		}
	}
}

// Close revokes every token and closes the port.
func (b *Bridge) Close() {
	b.mutex.Lock()
	b.closed = true
	for _, access := range b.tokens {
		access.cancel()
	}
	clear(b.tokens)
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
	access := b.tokens[sha256.Sum256([]byte(token))]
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

// newHandler serves the tools for one turn. It keeps no MCP session, so a connection that a warm CLI opened in an
// earlier turn goes on working with the handler of this one.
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
