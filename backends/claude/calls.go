package claude

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// Claude shortens what an MCP server answers, so longer results go to a new process as part of a prompt.
const (
	maxHeldResultBytes = 150_000
	maxHeldErrorBytes  = 9000
)

// heldCall is a function's call for whose result Claude waits.
type heldCall struct {
	id    string
	asked request
}

// watchBatch reports whether the run can end at the model's calls: its message is over, Claude has asked for the result
// of each function, and each of its own tools has run.
func (r *run) watchBatch(ctx context.Context) (atCalls bool, err error) {
	calls, whole := r.output.Batch()
	if len(calls) == 0 {
		return false, nil
	}
	if r.choice.Forced() && slices.ContainsFunc(calls, func(call streamjson.Call) bool { return !call.Answered }) {
		// The model has made its call. If that is of another tool, it must be free to answer afterwards.
		r.choice = turn.ToolChoice{}
		if _, err := r.conn.ask(ctx, r.changeExtraBody(r.command.extraBody(r.choice))); err != nil {
			return false, err
		}
	}
	first := slices.IndexFunc(calls, r.isOpen)
	if !whole || first < 0 {
		return false, nil
	}
	isPending := func(call streamjson.Call) bool { return !call.Answered && !call.Delivered }
	isOwnAndPending := func(call streamjson.Call) bool { return isPending(call) && !call.IsFunction }
	if slices.ContainsFunc(calls[first:], isOwnAndPending) {
		err = r.release(ctx)
	}
	return !slices.ContainsFunc(calls, isPending), err
}

// isOpen reports whether the caller has yet to answer a call.
func (r *run) isOpen(call streamjson.Call) bool {
	return call.Delivered && !call.Answered || r.released[call.ID]
}

// release answers the held calls with placeholders, since Claude does not start a tool of its own that comes after one
// of them. The placeholders end Claude's turn and are not saved. The process is of no use afterwards.
func (r *run) release(ctx context.Context) error {
	if r.released == nil {
		r.released = map[string]bool{}
		r.saved = r.catchUp(ctx) == nil
	}
	placeholder := callResult(turn.ToolResult{Content: "The result will follow."})
	placeholder["_meta"] = object{"claude/endTurn": true}
	for _, call := range r.held {
		r.released[call.id] = true
		if err := r.replyAsServer(ctx, call.asked, placeholder); err != nil {
			return err
		}
	}
	r.held = nil
	return nil
}

// pause ends the run at the open calls, and saves the session.
func (r *run) pause(ctx context.Context) (backends.Result, error) {
	result, err := r.output.Pause(r.stream)
	if err != nil {
		return result, err
	}
	calls, _ := r.output.Batch()
	for _, call := range calls {
		if r.isOpen(call) {
			call.Name = strings.TrimPrefix(call.Name, functionPrefix)
			result.Calls = append(result.Calls, call.ToolCall)
		}
	}
	if r.released == nil {
		r.saved = r.catchUp(ctx) == nil
	}
	path := r.command.folder.portable(r.command.sessionID)
	r.saved = r.saved && r.portable.addStandIns(path, r.command.sessionID, r.dialogue()) == nil
	if r.saved {
		result.SessionFile = path
	}
	r.paused = r.output
	if r.released != nil || !r.output.BatchIsRegular() {
		r.Close()
	}
	return result, nil
}

// dialogue returns the entries of this run that belong in the session.
func (r *run) dialogue() (entries []streamjson.Entry) {
	if r.prompt.UUID != "" {
		entries = append(entries, r.prompt)
	}
	for _, entry := range r.output.Dialogue() {
		if r.released == nil || !r.released[gjson.GetBytes(entry.Message, "content.0.tool_use_id").Str] {
			entries = append(entries, entry)
		}
	}
	return entries
}

// catchUp copies what Claude has written of the session.
func (r *run) catchUp(ctx context.Context) error {
	c := &r.command
	if id := r.output.SessionID(); id != c.sessionID {
		if !clihome.IsSessionID(id) {
			return errHole
		}
		c.sessionID = id // The user's own args have named the session.
	}
	// What a compaction writes is not printed, so it cannot be stood in for.
	var awaited string
	if dialogue := r.dialogue(); r.output.Compacted() {
		awaited = dialogue[len(dialogue)-1].UUID
	}
	return r.portable.await(ctx, c.folder.session(c.sessionID), c.folder.portable(c.sessionID), awaited)
}

// canAnswerHeld reports whether the waiting process can take a prompt: that holds the results of its calls and nothing
// else, and Claude would pass them on whole.
func (s *session) canAnswerHeld(prompt backends.Prompt) bool {
	hasMore := prompt.Text != "" || len(prompt.Images)+len(prompt.Files) > 0 || prompt.Compact
	if hasMore || len(s.held) == 0 || len(prompt.Results) != len(s.held) {
		return false
	}
	size := 0
	for _, call := range s.held {
		result, found := backends.FindResult(prompt.Results, call.id)
		if !found || result.IsError && len(result.Content) > maxHeldErrorBytes {
			return false
		}
		size += len(result.Content)
	}
	return size <= maxHeldResultBytes
}

func (s *session) answerHeld(ctx context.Context, results []backends.CallResult) error {
	for _, call := range s.held {
		result, _ := backends.FindResult(results, call.id)
		if err := s.replyAsServer(ctx, call.asked, callResult(result)); err != nil {
			return err
		}
	}
	s.held = nil
	return nil
}
