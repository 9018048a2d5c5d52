package codex

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/callerserver"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// While something other than Codex's output is awaited, it is checked for this often: soon at first, and then rarely.
const shortestPoll, longestPoll = 200 * time.Microsecond, 20 * time.Millisecond

// run is the answering of one prompt. It covers a turn of Codex's, or the part of one up to a batch of the caller's
// calls.
type run struct {
	session *session
	answer  *answer
	record  rollout

	// questions holds the open requests for approval, by their id.
	questions map[string]question
	asking    sync.WaitGroup

	// results holds the caller's results for the calls that Codex has yet to make.
	results map[string]turn.ToolResult
	// held is a call that has no result, and atCalls says that the rest of its batch is known.
	held    *callerserver.Call
	atCalls bool
}

func (s *session) newRun(stream *backends.Stream) *run {
	r := &run{
		session: s, answer: newAnswer(s.thread, &s.total, s.setup, stream),
		questions: map[string]question{}, results: map[string]turn.ToolResult{},
	}
	r.answer.tools.recordedOutput = func(id string) string { return r.record.awaitOutput(s.journal, id) }
	return r
}

func (r *run) handler(ctx context.Context) jsonrpc.Handler {
	return func(message jsonrpc.Message) (any, error) {
		r.answer.feed(message)
		r.record.turn = r.answer.turn
		switch message.Method {
		case commandApproval, patchApproval:
			if r.session.plan.Restrictions.Asks() && message.IsRequest() && ctx.Err() == nil {
				r.ask(ctx, message)
				return jsonrpc.Later{}, nil
			}
		case "serverRequest/resolved":
			r.dropQuestion(gjson.GetBytes(message.Params, "requestId").Raw)
		}
		return r.session.reply(ctx, message)
	}
}

type input struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	URL  string `json:"url,omitempty"`
}

// begin starts a turn.
func (r *run) begin(ctx context.Context, prompt backends.Prompt) error {
	s := r.session
	if prompt.Compact {
		return s.conn.Call(ctx, "thread/compact/start", table{"threadId": s.thread}, nil, r.handler(ctx))
	}
	inputs := []input{}
	for _, image := range prompt.Images {
		url := "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		inputs = append(inputs, input{Type: "image", URL: url})
	}
	if prompt.Text != "" {
		inputs = append(inputs, input{Type: "text", Text: prompt.Text})
	}
	params := table{"threadId": s.thread, "model": s.setup.Model, "input": inputs}
	s.confine(params)
	if s.setup.Think != "" {
		params["effort"] = s.effort(ctx)
	}
	if backends.IsStrict(s.setup.Schema) {
		params["outputSchema"] = s.setup.Schema
	}
	var started struct{ Turn struct{ ID string } }
	if err := s.conn.Call(ctx, "turn/start", params, &started, r.handler(ctx)); err != nil {
		return err
	}
	return r.answer.belongsTo(started.Turn.ID)
}

// withSchema returns a prompt's text, behind a request for the setup's schema if the API cannot enforce that. Results
// alone need no request if the message that led to their calls, whose record is lastMessage, had it.
func (s *session) withSchema(text string, lastMessage gjson.Result) string {
	schema := s.setup.Schema
	if len(schema) == 0 || backends.IsStrict(schema) {
		return text
	}
	asked := lastMessage.Get(`content.#(type=="text").text`).Str
	if text == "" && strings.HasPrefix(asked, backends.AskForJSON(schema, "")) {
		return ""
	}
	return backends.AskForJSON(schema, text)
}

// follow reads Codex's output until the turn is decided, or waits for the caller.
func (r *run) follow(ctx context.Context) error {
	conn, handle := r.session.conn, r.handler(ctx)
	waits := func() bool { return len(r.questions) > 0 || r.answer.tools.awaited != "" }
	heard := time.Now()
	for !r.answer.decided() && !r.atCalls {
		if !waits() {
			if err := conn.Until(ctx, handle, func() bool { return r.answer.decided() || waits() }); err != nil {
				return err
			}
			heard = time.Now()
			continue
		}
		spoke, err := conn.Poll(ctx, handle, min(max(time.Since(heard)/4, shortestPoll), longestPoll))
		if err == nil {
			err = r.passDecisions(ctx)
		}
		if err != nil {
			return err
		}
		if spoke {
			heard = time.Now()
		}
		if server := r.session.caller; server != nil {
			select {
			case call := <-server.Calls():
				r.take(call)
			default:
			}
		}
		r.atCalls = !spoke && r.batchIsWhole(time.Since(heard))
	}
	return nil
}

// interrupt lets Codex end the turn itself. If it does not, closing the process will.
func (r *run) interrupt(ctx context.Context) {
	handle := r.handler(ctx)
	ctx, cancel := jsonrpc.Grace(ctx)
	defer cancel()
	if r.answer.turn == "" {
		return
	}
	params := table{"threadId": r.session.thread, "turnId": r.answer.turn}
	if err := r.session.conn.Call(ctx, "turn/interrupt", params, nil, handle); err == nil {
		_ = r.session.conn.Until(ctx, handle, r.answer.over)
	}
}

// finish returns the outcome of a turn that is over, or that err has cut short.
func (r *run) finish(ctx context.Context, err error) (backends.Result, error) {
	s, answer, record := r.session, r.answer, &r.record
	if !answer.over() && (err == nil || ctx.Err() != nil) {
		r.interrupt(ctx)
	}
	r.endQuestions()
	if record.turn = answer.turn; answer.turn != "" {
		record.await(s.journal, longestFlush, func() bool { return record.ended || !answer.over() })
	}
	answer.tools.reportUnlisted(record.calls)
	_, refused := errors.AsType[*jsonrpc.Error](err)
	neverBegan := refused && answer.turn == ""
	// Without a shell, Codex announces every call that can act. With one, only the session file has them all.
	allCallsSeen := !answer.tools.hasShell || record.whole()
	if neverBegan || answer.over() && allCallsSeen {
		answer.stream.AllToolsReported()
	}
	if err == nil {
		err = answer.failure(*record)
	}
	if err != nil {
		return backends.Result{}, s.explain(err)
	}
	result := backends.Result{Usage: answer.usage, SessionID: s.thread}
	if record.whole() && record.messages >= answer.messages.completed {
		result.SessionFile = s.journal.Path
	}
	return result, nil
}
