package httpcaller

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Reply is a response whose body is still to be read.
type Reply struct {
	*http.Response
	t     testing.TB
	lines *bufio.Reader
	// HangUp drops the connection.
	HangUp context.CancelFunc
	// schema is nil for a path or method that the API lacks.
	schema *jsonschema.Resolved
}

// Text requires a status, and returns the response's body.
func (r Reply) Text(status int) string {
	r.t.Helper()
	body, err := io.ReadAll(r.lines)
	check.Must(r.t, err)
	if r.StatusCode != status {
		r.t.Fatalf("%s %s answered %d, want %d: %.500s", r.Request.Method, r.Request.URL.Path, r.StatusCode, status,
			body)
	}
	return string(body)
}

// Decode checks a body or an event's data against the response's schema, and decodes it into target.
func (r Reply) Decode(data string, target any) {
	r.t.Helper()
	var value any
	check.Must(r.t, json.Unmarshal([]byte(data), &value))
	if r.schema != nil {
		if err := r.schema.Validate(value); err != nil {
			r.t.Errorf("%.500s is not as openapi.yaml says: %v", data, err)
		}
	}
	check.Must(r.t, json.Unmarshal([]byte(data), target))
}

// Body requires a status, and returns the response's decoded body.
func Body[T any](r Reply, status int) (body T) {
	r.t.Helper()
	r.Decode(r.Text(status), &body)
	return body
}

// Turn is Body for a response that is a turn.
func (r Reply) Turn(status int) turn.Turn { r.t.Helper(); return Body[turn.Turn](r, status) }

// Problem is the error in a response or a chat stream.
type Problem struct {
	Message, Code string
	Turn          turn.ID
}

// Refused requires an error response whose message mentions cause.
func (r Reply) Refused(status int, cause string) Problem {
	r.t.Helper()
	problem := Body[struct{ Error Problem }](r, status).Error
	if !strings.Contains(problem.Message, cause) {
		r.t.Errorf("%q does not mention %q", problem.Message, cause)
	}
	return problem
}

// Frame returns the fields of the next server-sent event, with a comment under the empty name, or nil at the end.
func (r Reply) Frame() map[string]string {
	r.t.Helper()
	fields := map[string]string{}
	for {
		line, err := r.lines.ReadString('\n')
		if err == io.EOF && line == "" && len(fields) == 0 {
			return nil
		}
		check.Must(r.t, err)
		if line == "\n" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

// Event returns the next event of a turn's stream.
func (r Reply) Event() (event turn.Event) {
	r.t.Helper()
	frame := r.Frame()
	for frame[""] != "" {
		frame = r.Frame()
	}
	r.Decode(frame["data"], &event)
	if frame["id"] != event.Cursor.String() || frame["event"] != string(event.Type) {
		r.t.Errorf("the id and name do not match the data: %.500v", frame)
	}
	return event
}

// Deltas reads a turn's events until the text of its deltas satisfies enough, which may be nil, or the turn is done.
// It returns that text and the last event read.
func (r Reply) Deltas(enough func(text string) bool) (string, turn.Event) {
	r.t.Helper()
	var text strings.Builder
	for {
		event := r.Event()
		if event.Type == turn.EventDelta {
			text.WriteString(event.Text)
		}
		if event.Type == turn.EventDone || enough != nil && enough(text.String()) {
			return text.String(), event
		}
	}
}
