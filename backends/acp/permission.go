package acp

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

const methodPermission = "session/request_permission"

// The only kinds of option that are ever chosen. The others would decide later calls too.
const (
	allowOnce  = "allow_once"
	rejectOnce = "reject_once"
)

// Question is the agent's request to run a call.
type Question struct {
	id      json.RawMessage
	options []option
}

type option struct{ OptionID, Kind string }

type permissionReply struct {
	Outcome outcome `json:"outcome"`
}

type outcome struct {
	Outcome string `json:"outcome"`
	Option  string `json:"optionId,omitempty"`
}

// cancelled refuses a call without choosing an option.
var cancelled = permissionReply{outcome{Outcome: "cancelled"}}

// reply chooses the option of a kind, and refuses the call if there is none.
func (q Question) reply(kind string) permissionReply {
	at := slices.IndexFunc(q.options, func(offered option) bool { return offered.Kind == kind })
	if at < 0 {
		return cancelled
	}
	return permissionReply{outcome{Outcome: "selected", Option: q.options[at].OptionID}}
}

// decide returns the reply to a question, or leaves it to a goroutine if Stream.Permit must be asked.
func (a *Answer) decide(ctx context.Context, question Question, call *trackedCall, replier Replier) any {
	verdict := a.dialect.Judge(call.ToolCall)
	switch {
	case call.phase >= denied:
		return question.reply(rejectOnce) // The call was reported as ended, so it must not run.
	case question.reply(allowOnce) == cancelled:
		return a.settle(question, call, backends.Decision{Reason: "The agent cannot allow this call just once."})
	case verdict == Allow, verdict == Ask && call.approved && a.dialect.AsksInParts:
		return a.settle(question, call, backends.Decision{Allow: true})
	case verdict != Ask:
		return a.settle(question, call, backends.Decision{Reason: "The tool policy does not allow this call."})
	}
	described := a.dialect.Describe(call.ToolCall)
	action := backends.Action{ID: call.ID, Name: described.Name, Input: described.Input, Command: described.Command}
	if call.name != "" {
		action.Name = call.name
	}
	wait, withdraw := context.WithCancel(ctx)
	call.waits = append(call.waits, withdraw)
	a.asking.Go(func() {
		decision := a.stream.Permit(wait, action)
		a.mu.Lock()
		call.approved = decision.Allow
		reply := a.settle(question, call, decision)
		if ctx.Err() != nil {
			a.unanswered = append(a.unanswered, question)
		}
		a.mu.Unlock()
		// Once ctx has ended this sends nothing, so that the agent hears of the cancellation first.
		replier.Reply(ctx, question.id, reply)
	})
	return jsonrpc.Later{}
}

// settle reports a decision, and returns the reply that carries it.
func (a *Answer) settle(question Question, call *trackedCall, decision backends.Decision) permissionReply {
	if decision.Allow && call.phase < denied {
		call.allowed = true
		a.start(call)
		return question.reply(allowOnce)
	}
	if call.phase < denied {
		status := turn.ToolDenied
		if call.allowed {
			status = turn.ToolFailed // It has asked before, and may have done a part of its work.
		}
		call.deniedInput = turn.Hash(string(call.RawInput))
		a.finish(call, status)
		call.phase = denied
		a.denials = append(a.denials, call.name+": "+decision.Reason)
	}
	return question.reply(rejectOnce)
}

// withdrawQuestions ends every wait for Stream.Permit, and returns the questions that the agent still waits on.
func (a *Answer) withdrawQuestions() []Question {
	a.mu.Lock()
	for _, call := range a.order {
		call.withdraw()
	}
	a.mu.Unlock()
	a.asking.Wait()
	unanswered := a.unanswered
	a.unanswered = nil
	return unanswered
}
