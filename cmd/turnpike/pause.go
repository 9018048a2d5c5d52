package main

import (
	"context"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/turn"
)

type providerArg struct {
	Provider string `arg:"" help:"The provider, such as claude-cli."`
}

type pauseCommand struct{ providerArg }

func (c pauseCommand) Run(in *invocation) error { return c.set(in, (*client.Client).Pause, "Paused") }

type resumeCommand struct{ providerArg }

func (c resumeCommand) Run(in *invocation) error {
	return c.set(in, (*client.Client).Resume, "Resumed")
}

// laneCall is the client's call for a pause or a resume.
type laneCall func(api *client.Client, ctx context.Context, provider string) (turn.LaneStatus, error)

func (c providerArg) set(in *invocation, call laneCall, done string) error {
	ctx, err := in.openToRead()
	if err != nil {
		return err
	}
	lane, err := call(in.link.Client, ctx, c.Provider)
	switch {
	case err != nil:
		return err
	case in.JSON:
		in.printJSON(lane)
	default:
		in.printf("%s %s, with %d waiting and %d running.", done, lane.Name, lane.Waiting, lane.Running)
	}
	return nil
}
