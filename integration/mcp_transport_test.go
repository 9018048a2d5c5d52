package integration

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

func TestAnMCPURLWorksWithEitherTransport(t *testing.T) {
	tools := func(request *http.Request) *mcp.Server {
		pong := &mcp.TextContent{Text: "pong from " + request.URL.Path + " for " + request.Header.Get("X-Team")}
		server := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "ping"},
			func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{pong}}, nil, nil
			})
		return server
	}
	routes := http.NewServeMux()
	routes.Handle("/old", mcp.NewSSEHandler(tools, nil))
	routes.Handle("/new", mcp.NewStreamableHTTPHandler(tools, nil))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	toolNames := map[string]string{"claude": "mcp__NAME__ping", "codex": "mcp__NAME/ping", "gemini": "mcp_NAME_ping"}

	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		home := w.login("user", w.mock(), cli, "key")
		w.setEnv(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider, cliLease)...)
		message := "go"
		for _, name := range []string{"old", "new"} {
			w.config.Set("mcp.servers."+name+".url", server.URL+"/"+name)
			w.config.Set("mcp.servers."+name+".headers.X-Team", "chat")
			message += mockapi.Tool(strings.Replace(toolNames[cli.Command], "NAME", name, 1), "{}")
		}
		got := w.run("agent", "--model", modelOf(cli), "--message", message)
		if !strings.Contains(got.stdout, "pong from /old for chat") || !strings.Contains(got.stdout, "pong from /new") {
			t.Errorf("got %+v", got)
		}
	})
}
