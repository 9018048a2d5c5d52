package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/linepipe"
)

// conn is the stream-json connection to one process. Besides prompts and answers it carries control requests, with
// which either side asks something of the other.
type conn struct {
	pipe *linepipe.Pipe
	// requests counts the control requests, whose ids are their numbers.
	requests int
	host     host
}

// host is the side that takes Claude's requests. Neither method may wait for a person or a caller.
type host interface {
	serve(ctx context.Context, asked request) error
	withdraw(requestID string)
}

// request is what Claude asks of the driver.
type request struct {
	ID      string `json:"-"`
	Subtype string `json:"subtype"`
	// Message is for the server of the functions.
	Message mcpMessage `json:"message"`
	// Callback names the driver's hook, and Input is then the hook's event.
	Callback string `json:"callback_id"`
	// Tool, CallID and Input describe a call that needs permission.
	Tool   string          `json:"tool_name"`
	CallID string          `json:"tool_use_id"`
	Input  json.RawMessage `json:"input"`
}

// controlLine holds what is read from the lines that are not part of an answer.
type controlLine struct {
	Type      string   `json:"type"`
	RequestID string   `json:"request_id"`
	Errors    []string `json:"errors"`
	Request   request  `json:"request"`
	Response  struct {
		Subtype   string       `json:"subtype"`
		RequestID string       `json:"request_id"`
		Error     string       `json:"error"`
		Reply     controlReply `json:"response"`
	} `json:"response"`
}

type controlReply struct {
	// Errors says, by name, why MCP servers did not connect.
	Errors map[string]string `json:"errors"`
	// Effective holds the settings that Claude has taken.
	Effective struct {
		Permissions struct {
			Allow []string `json:"allow"`
		} `json:"permissions"`
	} `json:"effective"`
	// Applied has the full name of the model.
	Applied struct {
		Model string `json:"model"`
	} `json:"applied"`
}

func parseControl(line []byte) (parsed controlLine) {
	_ = json.Unmarshal(line, &parsed) // Junk gives no type, and a field of another shape leaves the rest intact.
	return parsed
}

// read returns the next line. A request of Claude's goes to serve first.
func (c *conn) read(ctx context.Context) ([]byte, error) {
	line, err := c.pipe.ReadLine(ctx)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(line, []byte(`"control_request"`)) && !bytes.Contains(line, []byte(`"control_cancel_request"`)) {
		return line, nil
	}
	asked := parseControl(line)
	asked.Request.ID = asked.RequestID
	switch asked.Type {
	case "control_request":
		err = c.host.serve(ctx, asked.Request)
	case "control_cancel_request":
		c.host.withdraw(asked.RequestID)
	}
	return line, err
}

// reply answers a request of Claude's.
func (c *conn) reply(ctx context.Context, id string, response object) error {
	return c.pipe.Send(ctx, replyLine(id, response))
}

func replyLine(id string, response object) object {
	success := object{"subtype": "success", "request_id": id, "response": response}
	return object{"type": "control_response", "response": success}
}

// refuse answers a request with an error, so that no turn waits for it.
func (c *conn) refuse(ctx context.Context, id string) error {
	refusal := object{"subtype": "error", "request_id": id, "error": "nobody is here to answer"}
	return c.pipe.Send(ctx, object{"type": "control_response", "response": refusal})
}

// ask sends a control request, and does not wait for the reply.
func (c *conn) ask(ctx context.Context, request object) (id string, err error) {
	c.requests++
	id = strconv.Itoa(c.requests)
	return id, c.pipe.Send(ctx, object{"type": "control_request", "request_id": id, "request": request})
}

// control makes a request between turns, and waits for its reply.
func (c *conn) control(ctx context.Context, request object) (controlReply, error) {
	id, err := c.ask(ctx, request)
	for err == nil {
		var line []byte
		line, err = c.read(ctx)
		parsed := parseControl(line)
		switch {
		case parsed.Type == "result":
			// A result outside a turn is how Claude refuses to start.
			c.pipe.NoteRefusal(strings.Join(parsed.Errors, "; "))
		case parsed.Type != "control_response" || parsed.Response.RequestID != id:
		case parsed.Response.Subtype != "success":
			refusal := providerID + " refused a change of its setup: " + parsed.Response.Error
			return controlReply{}, backends.Classify(0, refusal)
		default:
			return parsed.Response.Reply, nil
		}
	}
	return controlReply{}, err
}

// interrupt stops the running turn, and with it the request to the API and any tool. It reads on to the turn's end,
// since only that shows which tools were called.
func (c *conn) interrupt(ctx context.Context, output *streamjson.Parser, stream *backends.Stream) {
	ctx, cancel := linepipe.Grace(ctx)
	defer cancel()
	_, err := c.ask(ctx, object{"subtype": "interrupt"})
	for err == nil && !output.Over() {
		var line []byte
		line, err = c.pipe.ReadLine(ctx)
		output.Drain(line, stream)
	}
}
