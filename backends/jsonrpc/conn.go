// Package jsonrpc talks JSON-RPC 2.0 to a CLI, one object a line. It starts no goroutine: whoever waits for something
// reads the CLI's output, so messages are handled in the order in which they were sent.
package jsonrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/linepipe"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

const version = "2.0"

// CodeMethodNotFound is the Error.Code for a method that is not served.
const CodeMethodNotFound = -32601

// Handler sees every line but the response that is being waited for. Its reply answers a request; with a nil reply,
// the CLI is told that the method is unknown. An error ends the wait.
type Handler func(Message) (reply any, err error)

// Later is the reply of a Handler that will answer the request with Conn.Reply.
type Later struct{}

// Ignore is the Handler that wants nothing.
func Ignore(Message) (any, error) { return nil, nil }

// Conn is a running CLI. Its methods, except Reply, must not be called concurrently.
// When the CLI dies or its output is unusable, they return a *backends.Error.
type Conn struct {
	name   string
	pipe   *linepipe.Pipe
	lastID int
}

// Start runs a CLI. name is what errors call it.
func Start(guard *process.Guard, name string, spec process.Spec) (*Conn, error) {
	pipe, err := linepipe.Start(guard, name, spec)
	if err != nil {
		return nil, err
	}
	return &Conn{name: name, pipe: pipe}, nil
}

// Child returns the CLI's process, or nil for a nil Conn.
func (c *Conn) Child() *process.Child {
	if c == nil {
		return nil
	}
	return c.pipe.Child()
}

// Call sends a request and decodes its result into result, unless that is nil. The CLI's refusal is an *Error.
func (c *Conn) Call(ctx context.Context, method string, params, result any, handle Handler) error {
	request, err := c.Send(ctx, method, params)
	if err != nil {
		return err
	}
	return c.Await(ctx, request, result, handle)
}

// Request is a request of ours that the CLI has yet to answer.
type Request struct {
	id     json.RawMessage
	method string
}

// Send is the first half of Call.
func (c *Conn) Send(ctx context.Context, method string, params any) (Request, error) {
	// What the CLI logged while it started may explain why its first request fails.
	if c.lastID > 0 {
		c.pipe.BeginRequest()
	}
	c.lastID++
	id := json.RawMessage(strconv.Itoa(c.lastID))
	return Request{id: id, method: method}, c.send(ctx, outgoing{ID: id, Method: method, Params: params})
}

// Await is the second half of Call. If ctx or the handler ends the wait, it may be called again.
func (c *Conn) Await(ctx context.Context, request Request, result any, handle Handler) error {
	for {
		message, err := c.read(ctx)
		switch {
		case err != nil:
			return err
		case !message.IsResponse() || !bytes.Equal(message.ID, request.id):
			if err := c.dispatch(ctx, message, handle); err != nil {
				return err
			}
		case message.Error != nil:
			return message.Error
		case result == nil:
			return nil
		default:
			if err := json.Unmarshal(message.Result, result); err != nil {
				return backends.Killed(turn.ClassFormat,
					"%s's answer to %s is malformed: %v", c.name, request.method, err)
			}
			return nil
		}
	}
}

// Notify sends a notification.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.send(ctx, outgoing{Method: method, Params: params})
}

// Reply answers a request that a Handler has left for Later. It may be called while another goroutine reads. It
// reports no failure, since the reader learns of a CLI that has died, and also why.
func (c *Conn) Reply(ctx context.Context, id json.RawMessage, result any) {
	if line, err := json.Marshal(outgoing{Version: version, ID: id, Result: result}); err == nil {
		_ = c.Child().Write(ctx, append(line, '\n'))
	}
}

// Until handles messages until done reports true.
func (c *Conn) Until(ctx context.Context, handle Handler, done func() bool) error {
	for !done() {
		message, err := c.read(ctx)
		if err != nil {
			return err
		}
		if err := c.dispatch(ctx, message, handle); err != nil {
			return err
		}
	}
	return nil
}

// Grace returns a short-lived context in which to interrupt the CLI after ctx has ended.
func Grace(ctx context.Context) (context.Context, context.CancelFunc) {
	return linepipe.Grace(ctx)
}

func (c *Conn) dispatch(ctx context.Context, message Message, handle Handler) error {
	reply, err := handle(message)
	_, later := reply.(Later)
	switch {
	case err != nil || later || !message.IsRequest():
		return err
	case reply == nil:
		unknown := &Error{Code: CodeMethodNotFound, Message: "this client does not serve " + message.Method}
		return c.send(ctx, outgoing{ID: message.ID, Error: unknown})
	}
	return c.send(ctx, outgoing{ID: message.ID, Result: reply})
}

func (c *Conn) send(ctx context.Context, message outgoing) error {
	message.Version = version
	return c.pipe.Send(ctx, message)
}

func (c *Conn) read(ctx context.Context) (Message, error) {
	line, err := c.pipe.ReadLine(ctx)
	if err != nil {
		return Message{}, err
	}
	message := Parse(line)
	if message.Method != "" {
		c.pipe.NoteProgress()
	}
	return message, nil
}
