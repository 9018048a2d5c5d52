// Package acp speaks the Agent Client Protocol (ACP), in which an agent's CLI serves JSON-RPC on its stdin and stdout.
//
// It has three layers. A Client makes the protocol's calls, and an Answer follows one prompt. A Session joins the two
// into a backends.Process. New returns the driver that runs any agent from its config. A bundled agent uses the highest
// layer that fits it, and describes its own ways in a Dialect.
package acp

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

const protocolVersion = 1

// Capabilities are what an agent says that it can do.
type Capabilities struct {
	LoadSession         bool
	SessionCapabilities struct{ Resume *struct{} }
	PromptCapabilities  struct{ Image bool }
	MCPCapabilities     struct{ HTTP, SSE bool }
}

// Client is one agent's process with one session. Its methods must not be called concurrently. They return the agent's
// refusal of a request as a *jsonrpc.Error, which Explain classifies.
type Client struct {
	// Capabilities is set by Initialize, and SessionID by NewSession or LoadSession.
	Capabilities Capabilities
	SessionID    string
	// Watch sees what the agent prints outside a prompt, such as the history that it replays.
	Watch jsonrpc.Handler
	// Extensions, if set, is the _meta of the capabilities that Initialize offers.
	Extensions json.RawMessage

	name   string
	conn   *jsonrpc.Conn
	models models
	// prompt is the latest session/prompt.
	prompt jsonrpc.Request
}

// Connect starts an agent. name is what errors call it.
func Connect(guard *process.Guard, name string, spec process.Spec) (*Client, error) {
	conn, err := jsonrpc.Start(guard, name, spec)
	if err != nil {
		return nil, err
	}
	return &Client{name: name, conn: conn, Watch: jsonrpc.Ignore}, nil
}

// Child returns the agent's process, or nil for a nil Client.
func (c *Client) Child() *process.Child {
	if c == nil {
		return nil
	}
	return c.conn.Child()
}

// Call makes a request outside a prompt, and decodes its result unless result is nil.
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	return c.conn.Call(ctx, method, params, result, c.handleIdle)
}

// handleIdle is the jsonrpc.Handler for the time between prompts.
func (c *Client) handleIdle(message jsonrpc.Message) (any, error) {
	if message.Method == methodPermission {
		return cancelled, nil // No turn is running that could account for the call.
	}
	return c.Watch(message)
}

// drain reads until the agent has been silent for a while, so that the next answer holds nothing from before its
// prompt. It gives up on an agent that never is.
func (c *Client) drain(ctx context.Context, silence time.Duration) error {
	const longest = 5 * time.Second
	for start := time.Now(); time.Since(start) < longest; {
		if heard, err := c.conn.Poll(ctx, c.handleIdle, silence); !heard || err != nil {
			return err
		}
	}
	return nil
}

// Initialize opens the connection. It offers the agent neither files nor a terminal.
func (c *Client) Initialize(ctx context.Context) error {
	type offer struct {
		Meta json.RawMessage `json:"_meta,omitempty"`
	}
	params := struct {
		ProtocolVersion    int   `json:"protocolVersion"`
		ClientCapabilities offer `json:"clientCapabilities"`
	}{protocolVersion, offer{c.Extensions}}
	var result struct {
		ProtocolVersion   int
		AgentCapabilities Capabilities
	}
	if err := c.Call(ctx, "initialize", params, &result); err != nil {
		return err
	}
	if result.ProtocolVersion != protocolVersion {
		return backends.Reported(turn.ClassUnavailable,
			"%s speaks version %d of the Agent Client Protocol, and Turnpike version %d; install another release",
			c.name, result.ProtocolVersion, protocolVersion)
	}
	c.Capabilities = result.AgentCapabilities
	return nil
}

type sessionParams struct {
	SessionID  string      `json:"sessionId,omitempty"`
	Dir        string      `json:"cwd"`
	MCPServers []mcpServer `json:"mcpServers"`
}

// NewSession opens a session whose tools run in dir. Each server's Headers must be complete.
func (c *Client) NewSession(ctx context.Context, dir string, servers []backends.MCPServer) error {
	var result struct {
		SessionID string
		modelOffer
	}
	params := sessionParams{Dir: dir, MCPServers: describeServers(servers)}
	if err := c.Call(ctx, "session/new", params, &result); err != nil {
		return err
	}
	if result.SessionID == "" {
		return backends.Reported(turn.ClassFormat, "%s opened a session without an id", c.name)
	}
	c.SessionID, c.models = result.SessionID, result.models()
	return nil
}

// CanLoad reports whether the agent can open a session that an earlier process began.
func (c Capabilities) CanLoad() bool { return c.LoadSession || c.SessionCapabilities.Resume != nil }

// LoadSession is NewSession for an earlier session.
func (c *Client) LoadSession(ctx context.Context, id, dir string, servers []backends.MCPServer) error {
	method := "session/load"
	if !c.Capabilities.LoadSession {
		method = "session/resume"
	}
	var result modelOffer
	params := sessionParams{SessionID: id, Dir: dir, MCPServers: describeServers(servers)}
	if err := c.Call(ctx, method, params, &result); err != nil {
		return err
	}
	c.SessionID, c.models = id, result.models()
	return nil
}
