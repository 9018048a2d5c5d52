package mcpsse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
)

// A program that has this package acts as the relay when it is started with this one argument and this variable.
const (
	relayArgument = "turnpike-mcp-relay"
	relayVariable = "TURNPIKE_MCP_RELAY"
)

// target is the value of relayVariable.
type target struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

var networkVariable = regexp.MustCompile(`^(?i:(https?|no)_proxy|SSL_CERT_(FILE|DIR))$`)

// Relayed turns a server that speaks SSE into a command, which is this program as a relay to it. Any other server stays
// as it is. environ gives the relay its proxy and certificates, since a CLI passes few variables on.
func Relayed(server backends.MCPServer, environ []string) backends.MCPServer {
	if !server.SSE {
		return server
	}
	self, _ := os.Executable() // Without it, the CLI reports a server that does not start.

	encoded, _ := json.Marshal(target{URL: server.URL, Headers: server.Headers}) //nolint:errchkjson // Strings encode.
	env := map[string]string{relayVariable: string(encoded)}
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); networkVariable.MatchString(name) {
			env[name] = value
		}
	}
	return backends.MCPServer{Name: server.Name, Command: self, Args: []string{relayArgument}, Env: env}
}

// init takes over before main, so that the relay also works in a worker that someone built with plugins.
func init() {
	var to target
	if len(os.Args) != 2 || os.Args[1] != relayArgument ||
		json.Unmarshal([]byte(os.Getenv(relayVariable)), &to) != nil {
		return
	}
	err := relay(context.Background(), to)
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err // The URL may hold a secret.
	}
	if err != nil && !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, relayArgument+":", err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would run the hooks of a program that never started.
}

// relay passes messages between the CLI and the server, until either ends.
func relay(ctx context.Context, to target) error {
	transport := &mcp.SSEClientTransport{Endpoint: to.URL, HTTPClient: newClient(to.URL, to.Headers)}
	server, err := transport.Connect(ctx)
	if err != nil {
		return err
	}
	cli, err := (&mcp.StdioTransport{}).Connect(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- forward(ctx, cli, server) }()
	go func() { ended <- forward(ctx, server, cli) }()
	return <-ended
}

func forward(ctx context.Context, from, to mcp.Connection) error {
	for {
		message, err := from.Read(ctx)
		if err != nil {
			return err
		}
		if err := to.Write(ctx, message); err != nil {
			return err
		}
	}
}
