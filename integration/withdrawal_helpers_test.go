package integration

import (
	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// This file gives withdrawal_test.go the shared helpers under the names that it calls. No other file uses it.

type output = check.Output

var (
	must       = check.Must
	within     = check.Context
	eventually = check.Eventually
	dump       = check.Dump
	classesOf  = testfleet.Outcomes
)

func value[T any](got T, err error) T { return check.Value(got, err) }

type caller struct {
	*client.Client
	submit, ask, finish func(turn.Request) turn.Turn
	succeeds            func(turn.ID) turn.Turn
	resting             func(turn.Request) turn.ID
	awaitWaiting        func(turn.ID, string)
	status              func() turn.Status
}

func (w *world) operator() caller {
	api := w.asOperator()
	return caller{
		Client: api.Client, submit: api.Submit, ask: api.Ask, finish: api.Finish, succeeds: api.Succeeds,
		resting: api.SubmitIntoCooldown, awaitWaiting: api.AwaitWaiting, status: api.Status,
	}
}
