package main

import "github.com/turnpike/turnpike/turn"

type cancelCommand struct {
	ID turn.ID `arg:"" help:"The turn's id."`
}

func (c cancelCommand) Run(in *invocation) error {
	ctx, _, err := in.find(c.ID)
	if err != nil {
		return err
	}
	current, err := in.link.Cancel(ctx, c.ID)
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
