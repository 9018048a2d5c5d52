package mcpsse_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/mcpsse"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestEachServerIsAskedOnceForItsTransport(t *testing.T) {
	t.Parallel()
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	serverFor := func(*http.Request) *mcp.Server { return tools }
	var strayRequests, posts atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayRequests.Add(1) }))
	defer elsewhere.Close()
	routes := http.NewServeMux()
	routes.Handle("/old", mcp.NewSSEHandler(serverFor, nil))
	routes.Handle("/moved", http.RedirectHandler("/old", http.StatusTemporaryRedirect))
	routes.Handle("/sse", mcp.NewStreamableHTTPHandler(serverFor, nil))
	routes.Handle("/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/sse" {
			posts.Add(1)
		}
		if r.Header.Get("X-Key") == "k" {
			routes.ServeHTTP(w, r)
		}
	}))
	defer server.Close()

	var servers []backends.MCPServer
	for _, path := range []string{"/old", "/moved", "/sse", "/away", "/missing"} {
		servers = append(servers, backends.MCPServer{
			URL: server.URL + path, Headers: map[string]string{"X-Key": "k"}, TransportUnknown: true,
		})
	}
	servers = append(servers, backends.MCPServer{URL: elsewhere.URL, SSE: true})
	var detector mcpsse.Detector
	var turns sync.WaitGroup
	for range 4 {
		turns.Go(func() {
			var found []bool
			for _, resolved := range detector.Resolve(t.Context(), servers) {
				found = append(found, resolved.SSE)
			}
			if !slices.Equal(found, []bool{true, true, false, false, false, true}) {
				t.Errorf("SSE: %v", found)
			}
		})
	}
	turns.Wait()
	check.Equal(t, []int32{posts.Load(), strayRequests.Load()}, []int32{1, 0})
}
