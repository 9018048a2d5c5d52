package driverrig

import (
	"context"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
)

// ServeMCP returns an MCP server whose one tool, ping, answers "pong " and the request's Authorization header.
// It refuses a request without that header.
func (r *Rig) ServeMCP(name string) backends.MCPServer {
	tools := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "ping"}, ping)
	serverFor := func(*http.Request) *mcp.Server { return tools }
	handler := mcp.NewStreamableHTTPHandler(serverFor, &mcp.StreamableHTTPOptions{Stateless: true})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") == "" {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, request)
	}))
	r.t.Cleanup(server.Close)
	described := backends.MCPServer{Name: name, URL: server.URL}
	if name == backends.BridgeName {
		described.Tools = []backends.BridgeTool{{Name: "ping", ReadOnly: true}}
	}
	return described
}

func ping(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	pong := &mcp.TextContent{Text: "pong " + call.Extra.Header.Get("Authorization")}
	return &mcp.CallToolResult{Content: []mcp.Content{pong}}, nil, nil
}

// stdioScript is an MCP server whose one tool, where, answers with its folder and $WORD.
const stdioScript = `require("readline").createInterface({input: process.stdin}).on("line", line => {
	const {id, method, params} = JSON.parse(line)
	const text = require("path").basename(process.cwd()) + " " + process.env.WORD
	const result = {
		initialize: {
			protocolVersion: params?.protocolVersion,
			capabilities: {tools: {}},
			serverInfo: {name: "local", version: "1"},
		},
		"tools/list": {tools: [{name: "where", inputSchema: {type: "object"}}]},
		"tools/call": {content: [{type: "text", text}]},
	}[method]
	const reply = result ? {result} : {error: {code: -32601, message: "unknown"}}
	if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...reply}))
})`

// LocalMCP returns an MCP server named local that the CLI starts. Its tool, where, answers with the base name of
// its folder, a space and word.
func LocalMCP(word string) backends.MCPServer {
	return backends.MCPServer{
		Name: "local", Command: "node", Args: []string{"-e", stdioScript}, Env: map[string]string{"WORD": word},
	}
}
