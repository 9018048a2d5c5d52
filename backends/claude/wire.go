package claude

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// grace is how long Claude gets to confirm an interrupt, or to exit once its pipes have closed.
const grace = time.Second

// object is a JSON object to send or to write.
type object = map[string]any

// wire is the stream-json connection to one process.
type wire struct {
	child    *process.Child
	requests int
	// lastError is the reason in the latest result line outside a turn, which is how Claude refuses to start.
	lastError string
	// oldStderr is what Claude had printed there before the current turn.
	oldStderr string
}

// controlLine holds what is read from the lines that are not part of an answer.
type controlLine struct {
	Type      string   `json:"type"`
	RequestID string   `json:"request_id"`
	Errors    []string `json:"errors"`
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
}

func parseControl(line []byte) (parsed controlLine) {
	_ = json.Unmarshal(line, &parsed) // Junk has no type, and a field of another shape spares the rest.
	return parsed
}

func (w *wire) send(ctx context.Context, message object) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := w.child.Write(ctx, append(line, '\n')); err != nil {
		return w.broken(ctx, err)
	}
	return nil
}

// read returns the next line. It refuses what Claude asks of its host, such as a permission, so that no turn waits for that.
func (w *wire) read(ctx context.Context) ([]byte, error) {
	line, err := w.child.ReadLine(ctx)
	if err != nil {
		return nil, w.broken(ctx, err)
	}
	if !bytes.Contains(line, []byte(`"control_request"`)) {
		return line, nil
	}
	if asked := parseControl(line); asked.Type == "control_request" {
		refusal := object{"subtype": "error", "request_id": asked.RequestID, "error": "nobody is here to answer"}
		err = w.send(ctx, object{"type": "control_response", "response": refusal})
	}
	return line, err
}

func (w *wire) ask(ctx context.Context, request object) (id string, err error) {
	w.requests++
	id = strconv.Itoa(w.requests)
	return id, w.send(ctx, object{"type": "control_request", "request_id": id, "request": request})
}

// control makes a request between turns, and waits for its reply.
func (w *wire) control(ctx context.Context, request object) (controlReply, error) {
	id, err := w.ask(ctx, request)
	for err == nil {
		var line []byte
		line, err = w.read(ctx)
		switch parsed := parseControl(line); {
		case parsed.Type == "result":
			w.lastError = strings.Join(parsed.Errors, "; ")
		case parsed.Type != "control_response" || parsed.Response.RequestID != id:
		case parsed.Response.Subtype != "success":
			return controlReply{}, backends.Classify(0, providerID+" refused a change of its setup: "+parsed.Response.Error)
		default:
			return parsed.Response.Reply, nil
		}
	}
	return controlReply{}, err
}

// interrupt stops the running turn, and with it the request to the API and any tool. It reads on to the turn's end,
// since only that shows which tools were called.
func (w *wire) interrupt(ctx context.Context, output *streamjson.Parser, stream *backends.Stream) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_, err := w.ask(ctx, object{"subtype": "interrupt"})
	for err == nil && !output.Over() {
		var line []byte
		line, err = w.child.ReadLine(ctx)
		output.Drain(line, stream)
	}
}

// forgetComplaints keeps what Claude has said so far from explaining a later death.
func (w *wire) forgetComplaints() { w.lastError, w.oldStderr = "", w.child.Stderr() }

// broken explains a pipe that failed.
func (w *wire) broken(ctx context.Context, err error) error {
	if errors.Is(err, process.ErrLineTooLong) {
		return backends.Killed(turn.ClassFormat, "%s: %v", providerID, err)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.child.Done():
	case <-time.After(grace):
		w.child.Stop()
	}
	return w.death()
}

func (w *wire) death() *backends.Error {
	exit := w.child.Exit()
	stderr, allNew := strings.CutPrefix(w.child.Stderr(), w.oldStderr)
	reason := cmp.Or(w.lastError, strings.TrimSpace(stderr), "it gave no reason")
	if strings.Contains(reason, "root/sudo") {
		reason += `; run the worker as another user, or set tools.exec.security to "allowlist"`
	}
	failure := backends.Classify(0, reason)
	// What a process printed is not why it was killed. Claude catches SIGTERM, and exits as a shell would report it.
	const signalled = 128
	if exit.Signal != "" || exit.Code > signalled || !allNew {
		failure = backends.Reported(turn.ClassUnknown, "%s", failure.Message)
	}
	failure.Message = providerID + " ended with " + exit.String() + ": " + failure.Message
	failure.Killed = true
	return failure
}
