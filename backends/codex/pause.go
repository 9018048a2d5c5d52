package codex

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/callerserver"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// longestBatchGap is how long Codex may be silent, while a call waits, before the batch counts as whole. Nothing else
// shows the end of a reply that was cut off or has no usage. A call that comes later still starts the next batch.
const longestBatchGap = 15 * time.Second

// pause is a turn of Codex's that waits for the results of the caller's functions, after its run has ended.
type pause struct {
	setup backends.Setup
	calls []turn.ToolCall
	// held is the call that Codex waits for. It makes each of the others once the one before has its result.
	held callerserver.Call
	// record has only the calls that are open, and listed counts those of them that were reported.
	record rollout
	listed map[string]int
}

func callID(call callerserver.Call) string {
	id, _ := call.Meta["callId"].(string)
	return id
}

// takesInPlace reports whether the paused turn can go on as it is, which saves loading the thread again.
func (s *session) takesInPlace(prompt backends.Prompt) bool {
	p := s.paused
	if p == nil || prompt.Text != "" || len(prompt.Images) > 0 || prompt.Compact || !s.offersCurrentFunctions() {
		return false
	}
	sameTurn := s.setup.Model == p.setup.Model && s.setup.Think == p.setup.Think &&
		bytes.Equal(s.setup.Schema, p.setup.Schema)
	answered := map[string]bool{}
	for _, result := range prompt.Results {
		answered[result.ID] = true
	}
	lacksResult := func(call turn.ToolCall) bool { return !answered[call.ID] }
	answersAll := len(answered) == len(p.calls) && !slices.ContainsFunc(p.calls, lacksResult)
	sharesIDs := slices.ContainsFunc(p.record.calls, func(call recordedCall) bool { return call.callerID != call.id })
	// A hook could block a call that Codex has yet to make, and its result would be lost.
	mayBlock := s.plan.Restrictions.HasHooks() && len(p.calls) > 1
	return sameTurn && answersAll && !sharesIDs && !mayBlock
}

// proceed lets the paused turn go on with its results.
func (r *run) proceed(p *pause, results []backends.CallResult) {
	r.answer.turn, r.record, r.answer.tools.listed = p.record.turn, p.record, p.listed
	r.answer.tools.awaited = callID(p.held)
	for _, result := range results {
		r.results[result.ID] = result.ToolResult
	}
	r.take(p.held)
}

// take answers a call whose result is known, and holds any other.
func (r *run) take(call callerserver.Call) {
	result, known := r.results[callID(call)]
	if !known {
		r.held = &call
		return
	}
	delete(r.results, callID(call))
	call.Answer(turn.ToolResult{Content: backends.ResultText(result)})
}

// batchIsWhole reports whether the run can end at the call that is held. Codex has been silent for that long.
func (r *run) batchIsWhole(silence time.Duration) bool {
	if r.held == nil || callID(*r.held) != r.answer.tools.awaited || len(r.questions) > 0 {
		return false
	}
	r.answer.stream.Alive()
	r.record.read(r.session.journal)
	open := r.record.openCalls()
	place := slices.IndexFunc(open, func(call recordedCall) bool { return call.id == callID(*r.held) })
	// The calls before the held one have ended, so their outputs are about to be written.
	outputsWritten := place == 0 || place > 0 && silence > longestFlush
	allTextSeen := r.answer.messages.completed >= r.record.announced
	return r.record.replyEnded && outputsWritten && allTextSeen || silence > r.session.batchGap
}

// pause ends the run at the open calls, and leaves Codex waiting.
func (r *run) pause() (backends.Result, error) {
	s, answer := r.session, r.answer
	open := r.record.openCalls()
	calls := forCaller(open, s.setup.Functions)
	answered := slices.DeleteFunc(r.record.calls, func(call recordedCall) bool { return !call.answered })
	answer.tools.reportUnlisted(answered)
	if len(calls) == 0 || r.record.damaged {
		return backends.Result{}, backends.Killed(turn.ClassUnavailable,
			"codex did not record the model's calls in the session's file; check the space of the data folder")
	}
	answer.stream.AllToolsReported()
	if answer.messages.open {
		answer.stream.Discard()
	}
	// Codex announces a model call's usage only once its tools have answered. It will then find the total unchanged.
	if r.record.replyEnded {
		answer.addUsage(s.total.plus(r.record.lastUsage), r.record.lastUsage, true)
	}
	s.paused = &pause{
		setup: s.setup, calls: calls, held: *r.held, listed: answer.tools.listed,
		record: rollout{turn: r.record.turn, started: r.record.started, next: r.record.next, calls: open},
	}
	return backends.Result{
		Calls: calls, Usage: answer.usage,
		SessionID: s.thread, SessionFile: s.journal.Path, SessionBytes: s.journal.Seen(),
	}, nil
}

// unload closes the thread, so that it can be opened with other tools or without its paused turn. The file goes back
// to how it was at the pause, since Codex answers the calls of a turn that it interrupts.
func (s *session) unload(ctx context.Context) error {
	closed := false
	handle := func(message jsonrpc.Message) (any, error) {
		closed = closed || message.Method == "thread/closed"
		return s.reply(ctx, message)
	}
	if s.paused != nil {
		params := table{"threadId": s.thread, "turnId": s.paused.record.turn}
		if err := s.conn.Call(ctx, "turn/interrupt", params, nil, handle); err != nil {
			return err
		}
	}
	err := s.conn.Call(ctx, "thread/unsubscribe", table{"threadId": s.thread}, nil, handle)
	if err == nil {
		err = s.conn.Until(ctx, handle, func() bool { return closed })
	}
	if err == nil && s.paused != nil {
		err = s.journal.DropUnseen()
	}
	s.thread, s.paused = "", nil
	return err
}
