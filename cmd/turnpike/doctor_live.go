package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

// liveWait bounds a live turn's waiting and running together.
const liveWait = 2 * time.Minute

// checkLive runs one turn on each provider that this host can run.
func (u *checkup) checkLive(ctx context.Context, cfg *config.Config, usable []string) (err error) {
	if u.in.link == nil {
		// Only agent and the services create the user's store.
		scratch := u.settings
		if scratch.DataDir, err = os.MkdirTemp("", "turnpike-doctor-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, u.in.close(), os.RemoveAll(scratch.DataDir)) }()
		if _, err := u.in.open(link.Options{Settings: scratch, Worker: true, Create: true}); err != nil {
			return err
		}
	}
	catalog, err := u.in.link.Models(ctx)
	if err != nil {
		return err
	}
	models := namedModels(cfg)
	for _, model := range catalog.Models {
		models = append(models, model.Ref)
	}
	for _, provider := range usable {
		index := slices.IndexFunc(models, isOf(provider))
		if index < 0 {
			u.add(severityNote, provider, fmt.Sprintf(
				"no live turn, since no model of it is known; add %s/MODEL to agents.defaults.models", provider))
			continue
		}
		started := time.Now()
		finished, err := u.ask(ctx, models[index])
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			u.add(severityProblem, provider, fmt.Sprintf("live turn on %s: %v", models[index], err))
		default:
			u.add(severityOK, provider,
				fmt.Sprintf("%s answered on %s in %s", finished.Model, finished.Worker, span(time.Since(started))))
		}
	}
	return nil
}

// ask returns an error unless model itself answers.
func (u *checkup) ask(ctx context.Context, model string) (turn.Turn, error) {
	link := u.in.link
	accepted, watcher, err := link.Stream(context.WithoutCancel(ctx), turn.Request{
		Message: "Reply with the one word: ok", Model: model, Stateless: true, Attended: true, RetrySeconds: new(0),
	})
	if err != nil {
		return accepted, err
	}
	defer watcher.Close()
	waitCtx, cancel := context.WithTimeout(ctx, liveWait)
	defer cancel()
	finished, err := watcher.Wait(waitCtx)
	switch {
	case err != nil && waitCtx.Err() != nil:
		_, cancelErr := link.Cancel(context.WithoutCancel(ctx), accepted.ID)
		return finished, errors.Join(fmt.Errorf("no answer within %s; see `turnpike status`", liveWait), cancelErr)
	case err != nil:
		return finished, err
	case len(finished.Attempts) > 0 && finished.Attempts[0].Error != nil:
		// The primary takes the configured chain, and a fallback's answer would hide its failure.
		return finished, finished.Attempts[0].Error
	case finished.Error != nil:
		return finished, finished.Error
	case finished.State != turn.Succeeded:
		return finished, fmt.Errorf("the turn was %s", finished.State)
	default:
		return finished, nil
	}
}
