// Package callerserver is the MCP server through which one CLI process is offered the caller's functions. It runs no
// function: it holds each call open and hands it to the driver, which ends the run there.
package callerserver

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Server listens on loopback for one process. It is safe for concurrent use.
type Server struct {
	url           string
	authorization string
	http          *http.Server
	serving       sync.WaitGroup
	functions     atomic.Pointer[[]turn.Function]
	calls         chan Call
	serial        bool
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
}

// Call is a call that the CLI waits for.
type Call struct {
	Name      string
	Arguments json.RawMessage
	// Meta is the request's _meta, in which some CLIs give the call's id.
	Meta   mcp.Meta
	result chan turn.ToolResult
}

// Answer gives the CLI the call's result. Call it at most once.
func (c Call) Answer(result turn.ToolResult) { c.result <- result }

// Start opens a server that offers the functions to whoever has the token.
func Start(token string, functions []turn.Function) (*Server, error) {
	return start(token, functions, false)
}

// StartSerial is Start without marking the functions as read-only, so that a CLI runs no other tool beside a call.
func StartSerial(token string, functions []turn.Function) (*Server, error) {
	return start(token, functions, true)
}

func start(token string, functions []turn.Function, serial bool) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("open the server for the caller's tools on loopback: %w", err)
	}
	s := &Server{
		url: "http://" + listener.Addr().String() + "/mcp", authorization: "Bearer " + token, calls: make(chan Call),
		serial: serial,
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.Offer(functions)

	server := mcp.NewServer(&mcp.Implementation{Name: backends.CallerName, Version: "1"},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(s.serveTools)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, PropagateRequestCancellation: true})
	routes := http.NewServeMux()
	routes.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.authorization)) != 1 {
			http.Error(w, "this token is unknown", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})
	s.http = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	s.serving.Go(func() { _ = s.http.Serve(listener) }) // It returns when Close is called.
	return s, nil
}

// Entry returns the server's entry for a CLI's MCP config.
func (s *Server) Entry() backends.MCPServer {
	headers := map[string]string{"Authorization": s.authorization}
	return backends.MCPServer{Name: backends.CallerName, URL: s.url, Headers: headers}
}

// Offer replaces the functions. A CLI sees them when it next asks for the list.
func (s *Server) Offer(functions []turn.Function) { s.functions.Store(&functions) }

// Calls yields each call as it arrives. One that is never answered lasts until the CLI gives it up, or until Close.
func (s *Server) Calls() <-chan Call { return s.calls }

// Close drops the open calls and closes the port.
func (s *Server) Close() {
	s.end()
	s.http.Close()
	s.serving.Wait()
}

// serveTools answers for the tools itself, so that the schemas go out exactly as the caller wrote them.
func (s *Server) serveTools(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		switch request := request.(type) {
		case *mcp.ListToolsRequest:
			return s.list(), nil
		case *mcp.CallToolRequest:
			return s.hold(ctx, request.Params)
		default:
			return next(ctx, method, request)
		}
	}
}

func (s *Server) list() *mcp.ListToolsResult {
	list := &mcp.ListToolsResult{Tools: []*mcp.Tool{}}
	for _, function := range *s.functions.Load() {
		list.Tools = append(list.Tools, &mcp.Tool{
			Name: function.Name, Description: function.Description, InputSchema: function.Parameters,
			// A call does nothing on this host, and with this hint a CLI sends all the calls of a batch at once.
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: !s.serial},
		})
	}
	return list
}

func (s *Server) hold(ctx context.Context, params *mcp.CallToolParamsRaw) (mcp.Result, error) {
	call := Call{
		Name: params.Name, Arguments: params.Arguments, Meta: params.Meta, result: make(chan turn.ToolResult, 1),
	}
	for calls := s.calls; ; {
		select {
		case calls <- call:
			calls = nil
		case result := <-call.result:
			content := []mcp.Content{&mcp.TextContent{Text: result.Content}}
			return &mcp.CallToolResult{Content: content, IsError: result.IsError}, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-s.life.Done():
			return nil, net.ErrClosed
		}
	}
}
