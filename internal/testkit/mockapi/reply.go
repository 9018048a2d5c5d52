package mockapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Usage is what every request is said to cost.
var Usage = turn.Usage{Input: 100, Output: 10, CacheRead: 20}

// Thought is the thinking that the Think directive sends.
const Thought = "Pondering."

// Echo returns the answer to a prompt whose last line, less its directives, is line. The request has that many
// user texts.
func Echo(line string, turns int) string { return fmt.Sprintf("echo: %.300s | turns=%d", line, turns) }

// reply is an answer in the same terms for every vendor.
type reply struct {
	thinking string
	// deltas yields the text in pieces. It waits where the script says so, and aborts the handler to drop the
	// connection.
	deltas iter.Seq[string]
	calls  []call
	blocks bool
	ending Ending
}

func (r reply) text() string { return strings.Join(slices.Collect(r.deltas), "") }

func (s *Server) compose(ctx context.Context, request Request, plan script) reply {
	var answer reply
	text := Echo(plan.echo, len(request.UserTexts))
	calls := plan.nextCalls(request)
	switch {
	case request.Compaction:
		text = "The user said: " + strings.Join(request.UserTexts[:len(request.UserTexts)-1], "; ") + "\nThat is all."
	case len(calls) > 0:
		text = "Let me check."
		answer.calls = calls
	case plan.say != "":
		text = plan.say
	case len(request.ToolResults) > 0:
		text = "tool said: " + strings.Join(request.ToolResults, "\n")
	}
	answer.blocks = plan.blocks
	if answer.calls == nil {
		answer.ending = plan.ending
	}
	if plan.think {
		answer.thinking = Thought
	}
	answer.deltas = func(yield func(string) bool) {
		start := fmt.Sprintf("%.3s", text)
		if plan.empty || !yield(start) || !yield(text[len(start):]) {
			return
		}
		s.stall(ctx, plan)
		for range plan.extraDeltas {
			if plan.slow {
				pause(ctx)
			}
			if !yield(" .") {
				return
			}
		}
	}
	return answer
}

func (s *Server) stall(ctx context.Context, plan script) {
	if plan.cut {
		pause(ctx) // Some clients drop what arrives together with the error.
		panic(http.ErrAbortHandler)
	}
	if s.wait(ctx, func() bool { return !plan.hang && (plan.gate == "" || s.released[plan.gate]) }) != nil {
		panic(http.ErrAbortHandler)
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(100 * time.Millisecond):
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
}

// object is a JSON object to send.
type object = map[string]any

// refusal is a failure in one vendor's terms.
type refusal struct {
	status              int
	kind, code, message string
}

func newID(prefix string) string { return prefix + rand.Text() }

func sendJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s", encode(body))
}

// sendEvent writes one server-sent event. A name also becomes the data's type.
func sendEvent(w http.ResponseWriter, name string, data object) {
	w.Header().Set("Content-Type", "text/event-stream")
	if name != "" {
		data["type"] = name
		fmt.Fprintf(w, "event: %s\n", name)
	}
	fmt.Fprintf(w, "data: %s\n\n", encode(data))
	if http.NewResponseController(w).Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

func encode(value object) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("mockapi: a tool's input must be JSON: %v", err))
	}
	return data
}

// refusalOf looks a failure up. A mistyped one is refused too, by its name.
func refusalOf(table map[Failure]refusal, failure Failure) refusal {
	if known, ok := table[failure]; ok {
		return known
	}
	return refusal{status: http.StatusBadRequest, message: "mockapi has no failure named " + string(failure)}
}
