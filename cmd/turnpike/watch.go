package main

import (
	"context"
	"fmt"

	"github.com/turnpike/turnpike/turn"
)

type watchCommand struct {
	ID turnRef `arg:"" help:"The turn's id, or a unique prefix."`
}

func (c watchCommand) Run(in *invocation) error {
	ctx, current, err := in.find(c.ID)
	if err != nil {
		return err
	}
	if err := in.checkRunnable(ctx, current); err != nil {
		return err
	}
	watcher, err := in.link.Watch(current.ID, turn.Cursor{})
	if err != nil {
		return err
	}
	defer watcher.Close()
	f := follower{in: in, initial: current}
	finished, err := f.follow(ctx, watcher)
	if err != nil {
		return err
	}
	return outcome(finished)
}

// checkRunnable returns an error if the turn is unfinished and no worker is up to finish it on a private server.
// Watching it would otherwise never end.
func (in *invocation) checkRunnable(ctx context.Context, watched turn.Turn) error {
	if watched.State.Finished() || !in.link.Private {
		return nil
	}
	catalog, err := in.link.Models(ctx)
	if err != nil {
		return err
	}
	for _, model := range catalog.Models {
		if model.Offered {
			return nil
		}
	}
	return fmt.Errorf("the turn is %s, and no worker is up to finish it; start `turnpike serve`", watched.State)
}

// await returns a turn once it has finished, and says meanwhile what it waits for.
func (in *invocation) await(ctx context.Context, current turn.Turn) (turn.Turn, error) {
	if current.State.Finished() {
		return current, nil
	}
	watcher, err := in.link.Watch(current.ID, turn.Cursor{})
	if err != nil {
		return current, err
	}
	defer watcher.Close()
	for {
		event, err := watcher.Next(ctx)
		switch {
		case err != nil:
			return current, err
		case event.Type == turn.EventDone:
			return *event.Turn, nil
		case event.Type == turn.EventStatus && event.Text != "":
			in.sayf("[%s]", oneLine(event.Text))
		}
	}
}
