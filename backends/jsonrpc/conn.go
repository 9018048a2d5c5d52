// Package jsonrpc talks JSON-RPC 2.0 to a CLI, one object a line. It starts no goroutine: whoever waits for something
// reads the CLI's output, so messages are handled in the order in which they were sent.
package jsonrpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

const (
	codeMethodNotFound = -32601
	// interruptGrace is how long an interrupted CLI gets to wind up its turn.
	interruptGrace = time.Second
	// exitGrace is how long a CLI that closed a pipe gets to exit with its own status.
	exitGrace = time.Second
)

// Handler sees every line but the response that is being waited for. Its reply answers a request; with a nil reply,
// the CLI is told that the method is unknown. An error ends the wait.
type Handler func(Message) (reply any, err error)

// Ignore is the Handler that wants nothing.
func Ignore(Message) (any, error) { return nil, nil }

// Conn is a running CLI. Its methods must not be called concurrently.
// When the CLI dies or its output is unusable, they return a *backends.Error.
type Conn struct {
	name   string
	child  *process.Child
	lastID int
	// oldStderr is what the CLI had logged before the latest request, and spoke says that it has printed a message since.
	oldStderr string
	spoke     bool
}

// Start runs a CLI, which errors call by name.
func Start(guard *process.Guard, name string, spec process.Spec) (*Conn, error) {
	spec.Stdin = true
	child, err := guard.Start(spec)
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "start %s: %v", name, err)
	}
	return &Conn{name: name, child: child}, nil
}

// Child returns the CLI's process.
func (c *Conn) Child() *process.Child { return c.child }

// Call sends a request and decodes its result into result, unless that is nil. The CLI's refusal is an *Error.
func (c *Conn) Call(ctx context.Context, method string, params, result any, handle Handler) error {
	if c.lastID > 0 {
		c.oldStderr, c.spoke = c.child.Stderr(), false
	}
	c.lastID++
	id := json.RawMessage(strconv.Itoa(c.lastID))
	if err := c.send(ctx, outgoing{ID: id, Method: method, Params: params}); err != nil {
		return err
	}
	for {
		message, err := c.read(ctx)
		switch {
		case err != nil:
			return err
		case !message.IsResponse() || !bytes.Equal(message.ID, id):
			if err := c.dispatch(ctx, message, handle); err != nil {
				return err
			}
		case message.Error != nil:
			return message.Error
		case result == nil:
			return nil
		default:
			if err := json.Unmarshal(message.Result, result); err != nil {
				return backends.Killed(turn.ClassFormat, "%s's answer to %s is malformed: %v", c.name, method, err)
			}
			return nil
		}
	}
}

// Notify sends a notification.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.send(ctx, outgoing{Method: method, Params: params})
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
	return context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
}

func (c *Conn) dispatch(ctx context.Context, message Message, handle Handler) error {
	reply, err := handle(message)
	switch {
	case err != nil || !message.IsRequest():
		return err
	case reply == nil:
		return c.send(ctx, outgoing{ID: message.ID, Error: &Error{Code: codeMethodNotFound, Message: "this client does not serve " + message.Method}})
	}
	return c.send(ctx, outgoing{ID: message.ID, Result: reply})
}

func (c *Conn) send(ctx context.Context, message outgoing) error {
	message.Version = "2.0"
	line, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode a message to %s: %w", c.name, err)
	}
	if err := c.child.Write(ctx, append(line, '\n')); err != nil {
		return c.lost(ctx)
	}
	return nil
}

func (c *Conn) read(ctx context.Context) (Message, error) {
	// A CLI that never stops printing must not keep a cancelled caller reading.
	if ctx.Err() != nil {
		return Message{}, context.Cause(ctx)
	}
	line, err := c.child.ReadLine(ctx)
	switch {
	case errors.Is(err, process.ErrLineTooLong):
		return Message{}, backends.Killed(turn.ClassFormat, "%s: %v", c.name, err)
	case err != nil:
		return Message{}, c.lost(ctx)
	}
	message := Parse(line)
	c.spoke = c.spoke || message.Method != ""
	return message, nil
}

// lost explains a broken pipe by the CLI's exit status and last words.
func (c *Conn) lost(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case <-c.child.Done():
	case <-time.After(exitGrace):
		c.child.Stop()
	}
	exit := c.child.Exit()
	ending := fmt.Sprintf("%s ended before it answered (%s)", c.name, exit)
	// A shell or launcher passes on a signal as 128 plus its number.
	if exit.Signal != "" || exit.Code > 128 {
		return backends.Killed(turn.ClassUnknown, "%s", ending)
	}
	words := lastLines(addedTo(c.oldStderr, c.child.Stderr()))
	// Only a CLI that fails outright at a request is saying why. Any other's stderr holds warnings that it outlived.
	if c.spoke || exit.Code == 0 || words == "" {
		return backends.Killed(turn.ClassUnknown, "%s: %.1000s", ending, cmp.Or(words, "it gave no reason"))
	}
	failure := backends.Classify(0, ending+": "+words)
	failure.Killed = true
	return failure
}
