package main

import (
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

type cancelCommand struct {
	ID     turnRef `arg:"" optional:"" help:"The turn's id, or a unique prefix."`
	Queued bool    `help:"Cancel every waiting turn that the filters select."`
	selection
	DryRun bool `help:"With --queued, only list what would be cancelled."`
}

func (c cancelCommand) Run(in *invocation, parsed *kong.Context) error {
	// An empty filter, as from an unset shell variable, would otherwise select every turn.
	for _, step := range parsed.Path {
		if step.Flag != nil && c.Queued && step.Flag.Target.Kind() == reflect.String && step.Flag.Target.IsZero() {
			return program.Usagef("--%s is empty; give it a value, or leave it out", step.Flag.Name)
		}
	}
	switch {
	case c.ID != "" && (c.Queued || c.DryRun || c.selection != selection{}):
		return program.Usagef("give a turn's id, or --queued with its filters and --dry-run, but not both")
	case c.Queued:
		return c.cancelQueued(in)
	case c.ID == "":
		return program.Usagef("give the id of the turn to cancel, or --queued")
	default:
		return c.cancelOne(in)
	}
}

// cancelledTurn is a line of what `cancel --queued` prints in JSON.
type cancelledTurn struct {
	ID turn.ID `json:"id"`
}

func (c cancelCommand) cancelQueued(in *invocation) error {
	query, err := c.queuedQuery(in.Account)
	if err != nil {
		return err
	}
	ctx, err := in.openToRead()
	if err != nil {
		return err
	}
	ids, err := in.link.CancelQueued(ctx, turn.CancelQueued{Query: query, DryRun: c.DryRun})
	for _, id := range ids {
		if in.JSON {
			in.printJSON(cancelledTurn{id})
		} else if c.DryRun {
			in.printf("%s", id)
		}
	}
	total := count(len(ids), "turn")
	switch {
	case err != nil && (c.DryRun || len(ids) == 0):
	case err != nil:
		in.sayf("Cancelled at least %s; repeat the command for the rest.", total)
	case c.DryRun:
		in.sayf("Would cancel %s.", total)
	case in.JSON:
		in.sayf("Cancelled %s.", total)
	default:
		in.printf("Cancelled %s.", total)
	}
	return err
}

func (c cancelCommand) cancelOne(in *invocation) error {
	ctx, found, err := in.find(c.ID)
	if err != nil {
		return err
	}
	current, err := in.link.Cancel(ctx, found.ID)
	switch {
	case err != nil:
		return err
	case in.JSON:
		in.printJSON(current)
	case current.State == turn.Cancelled:
		in.printf("Cancelled %s.", current.ID)
	case current.State.Finished():
		in.printf("%s has already %s.", current.ID, current.State)
	default:
		in.printf("%s will be cancelled; its worker has not answered yet.", current.ID)
	}
	return nil
}
