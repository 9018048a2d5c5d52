package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/turnpike/turnpike/turn"
)

// The statuses of a ToolCall.
const (
	StatusPending   = "pending"
	StatusRunning   = "in_progress"
	StatusCompleted = "completed"
	StatusFailed    = "failed"
)

// ToolCall is what an agent has said of a call of one of its tools. Few agents give the Name.
type ToolCall struct {
	ID                        string `json:"toolCallId"`
	Name, Title, Kind, Status string
	Locations                 []Location
	// Content is a list of texts and diffs.
	Content, RawInput, RawOutput json.RawMessage
}

// Location is a file or a folder that a call works on.
type Location struct{ Path string }

func (c ToolCall) hasEnded() bool { return c.Status == StatusCompleted || c.Status == StatusFailed }

// with returns the call with an update applied, which holds only what has changed.
func (c ToolCall) with(update ToolCall) ToolCall {
	latest := func(old, changed json.RawMessage) json.RawMessage {
		if changed == nil || string(changed) == "null" {
			return old
		}
		return changed
	}
	c.Name, c.Title = cmp.Or(update.Name, c.Name), cmp.Or(update.Title, c.Title)
	c.Kind, c.Status = cmp.Or(update.Kind, c.Kind), cmp.Or(update.Status, c.Status)
	c.Content = latest(c.Content, update.Content)
	c.RawInput, c.RawOutput = latest(c.RawInput, update.RawInput), latest(c.RawOutput, update.RawOutput)
	if update.Locations != nil {
		c.Locations = update.Locations
	}
	return c
}

// phase is how far the Stream has been told of a call.
type phase int

const (
	announced phase = iota
	started
	// denied is the phase of a call that we have turned down, and over that of any other that has ended.
	denied
	over
)

type trackedCall struct {
	ToolCall
	phase phase
	// name is the one that the call was first reported under, since its title may change.
	name string
	// allowed says that we have let it run, and approved that Stream.Permit has.
	allowed, approved bool
	// deniedInput is the hash of the arguments with which it was denied.
	deniedInput string
	// waits holds what ends each of its waits for Stream.Permit.
	waits []context.CancelFunc
}

func (c *trackedCall) withdraw() {
	for _, end := range c.waits {
		end()
	}
}

// track adds an update to what is known of its call.
func (a *Answer) track(update ToolCall) *trackedCall {
	call := a.calls[update.ID]
	// Some agents number the calls of each response anew.
	reused := call != nil && call.hasEnded() && !update.hasEnded() && update.Title != ""
	// Cline announces a denied call once more, before it reports that the call failed.
	if reused && call.phase == denied && len(a.denials) > 0 && call.deniedInput == turn.Hash(string(update.RawInput)) {
		reused = false
	}
	if call == nil || reused {
		call = &trackedCall{ToolCall: ToolCall{ID: update.ID}}
		if update.ID == "" {
			call.ID = "call-" + strconv.Itoa(len(a.order)+1)
		}
		a.calls[call.ID] = call
		a.order = append(a.order, call)
		a.stream.Message()
		// A pending call may be running already, and silent for long.
		a.stream.Waiting("pending "+call.ID, true)
	}
	call.ToolCall = call.with(update)
	return call
}

// closeDenied ends the denied calls before another prompt, in which the agent may use their ids again.
func (a *Answer) closeDenied() {
	a.denials = nil
	for _, call := range a.order {
		if call.phase == denied {
			call.Status = StatusFailed
		}
	}
}

// report tells the Stream what a call's status shows.
func (a *Answer) report(call *trackedCall) {
	switch {
	case call.phase == over:
	case call.Status == StatusCompleted:
		// An agent may give this status to a call that it was denied, with the denial as its output.
		if call.phase != denied {
			a.start(call)
			a.finish(call, turn.ToolCompleted)
		}
	case call.phase == denied:
	case call.Status == StatusRunning:
		a.start(call)
	case call.Status != StatusFailed:
	case call.phase == announced && a.dialect.Denied != nil && a.dialect.Denied(call.ToolCall):
		a.finish(call, turn.ToolDenied)
	default:
		// Without a dialect that knows better, a call may have run though it was never said to.
		if a.dialect.Denied == nil {
			a.start(call)
		}
		a.finish(call, turn.ToolFailed)
	}
}

// start reports a call that may be running now.
func (a *Answer) start(call *trackedCall) {
	if call.phase != announced {
		return
	}
	call.phase = started
	a.send(call, turn.ToolStarted)
	if a.dialect.IsOff != nil && a.dialect.IsOff(call.name) {
		a.stream.ToolIsOn(call.name)
	}
}

// finish reports the end of a call. One that never started has had no side effects.
func (a *Answer) finish(call *trackedCall, status turn.ToolStatus) {
	call.withdraw()
	if call.phase == announced {
		a.send(call, turn.ToolStarted)
	}
	a.send(call, status)
	call.phase = over
	// Only the status is needed from now on, and the rest may hold whole files.
	call.ToolCall = ToolCall{ID: call.ID, Status: call.Status}
}

func (a *Answer) send(call *trackedCall, status turn.ToolStatus) {
	described := a.dialect.Describe(call.ToolCall)
	call.name = cmp.Or(call.name, described.Name)
	tool := turn.Tool{
		ID: call.ID, Name: call.name, Status: status, Input: described.Input,
		SideEffects: call.phase == started && !described.Harmless,
	}
	if status == turn.ToolCompleted || status == turn.ToolFailed {
		tool.Output = call.output()
	}
	a.stream.Tool(tool)
	a.stream.Waiting("pending "+call.ID, false)
}
