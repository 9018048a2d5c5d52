package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

type replayCommand struct {
	IDs []turnRef `arg:"" optional:"" name:"id" help:"The turns to run again, by id or unique prefix."`
	selection
	Force  bool   `help:"With --failed, also take interrupted turns, and those whose conversation or caller moved on."`
	Model  string `placeholder:"P/M" help:"Run them on this model instead."`
	DryRun bool   `help:"Only say what would be replayed."`
	Detach bool   `help:"Queue the replays and leave them to a running service."`
}

func (c replayCommand) Run(in *invocation) error {
	query, err := c.check(in.Account)
	if err != nil {
		return err
	}
	ctx, err := in.open(link.Options{Worker: !c.DryRun, Detach: c.Detach && !c.DryRun})
	if err != nil {
		return err
	}
	originals, err := c.originals(ctx, in, query)
	if err != nil {
		return err
	}
	if len(originals) == 0 {
		in.sayf("No such failed turns in %s.", in.link.Place)
		return nil
	}
	run := &replayRun{in: in, dryRun: c.DryRun, named: !c.Failed, total: len(originals), skips: map[turn.Skip]int{}}
	replay := turn.Replay{Model: c.Model, Cautious: c.Failed && !c.Force, DryRun: c.DryRun}
	for step := range in.link.ReplayAll(ctx, originals, replay) {
		if err := run.record(ctx, step); err != nil {
			run.summarize()
			return err
		}
	}
	run.summarize()
	if c.Detach {
		for _, queued := range run.replays {
			run.print(queued)
		}
	} else if err := run.awaitAll(ctx); err != nil {
		return err
	}
	return run.outcome
}

func (c replayCommand) check(account string) (turn.Query, error) {
	if len(c.IDs) > 0 && c.selection != (selection{}) {
		return turn.Query{}, program.Usagef("give turn ids, or --failed with its filters, but not both")
	}
	if len(c.IDs) == 0 && !c.Failed {
		return turn.Query{}, program.Usagef("give the ids of the turns to replay, or --failed")
	}
	for _, id := range c.IDs {
		if err := id.check(); err != nil {
			return turn.Query{}, err
		}
	}
	return c.query(account)
}

// originals finds every turn before any is replayed, so that a mistyped id replays nothing.
func (c replayCommand) originals(ctx context.Context, in *invocation, query turn.Query) ([]turn.Turn, error) {
	if c.Failed {
		return in.link.Failures(ctx, query)
	}
	ids := make([]turn.ID, len(c.IDs))
	for index, ref := range c.IDs {
		var err error
		if ids[index], err = in.resolve(ctx, ref); err != nil {
			return nil, err
		}
	}
	var originals []turn.Turn
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		original, err := in.link.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if original.State != turn.Failed && original.State != turn.Cancelled {
			return nil, program.Usagef(
				"the state of %s is %s; only a failed or cancelled turn can be replayed", id, original.State)
		}
		originals = append(originals, original)
	}
	return originals, nil
}

// replayRun is the tally of one replay command.
type replayRun struct {
	in     *invocation
	dryRun bool
	// named says that the user gave ids, and so wants to see even a replay that was made earlier.
	named bool

	// total counts the originals, seen those handled so far, and taken those that were or would be replayed.
	total, seen, taken int
	skips              map[turn.Skip]int
	replays            []turn.Turn
	// outcome is set by the first turn that is refused or does not succeed.
	outcome error
}

// record counts and shows the result for one turn. It returns an error only if the command should stop, because every
// other turn would fail in the same way.
func (r *replayRun) record(ctx context.Context, step client.ReplayStep) error {
	r.seen++
	say := func(what string) { r.in.sayf("[%d/%d] %s %s", r.seen, r.total, step.Original.ID, what) }
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case step.Err != nil:
		code := turn.AsRefusal(step.Err).Code
		if r.total == 1 || code == turn.CodeUnavailable || code == turn.CodeStoreFull {
			return step.Err
		}
		r.outcome = cmp.Or(r.outcome, errors.Join(errReported, step.Err))
		say("refused: " + oneLine(step.Err.Error()))
	case step.Skipped != "":
		r.skips[step.Skipped]++
		say(fmt.Sprint("skipped: ", step.Skipped))
		if r.named && !r.dryRun && step.Turn != nil {
			r.replays = append(r.replays, *step.Turn)
		}
	case step.Turn == nil: // This is a dry run.
		r.taken++
		r.print(step.Original)
	default:
		r.taken++
		r.replays = append(r.replays, *step.Turn)
		say("queued as " + string(step.Turn.ID))
	}
	return nil
}

func (r *replayRun) summarize() {
	verb := "Replayed"
	if r.dryRun {
		verb = "Would replay"
	}
	r.in.sayf("%s %d of %s.", verb, r.taken, count(r.total, "turn"))
	for _, reason := range slices.Sorted(maps.Keys(r.skips)) {
		advice := "; --force takes them too"
		if reason == turn.SkipReplayed {
			advice = ""
		}
		r.in.sayf("Skipped %d as %s%s.", r.skips[reason], reason, advice)
	}
}

func (r *replayRun) awaitAll(ctx context.Context) error {
	succeeded := 0
	for _, queued := range r.replays {
		finished, err := r.in.await(ctx, queued)
		if err != nil {
			r.in.sayf("The replays stay queued; see `turnpike turns`.")
			return err
		}
		r.outcome = cmp.Or(r.outcome, outcome(finished))
		r.print(finished)
		if finished.State == turn.Succeeded {
			succeeded++
		}
	}
	if len(r.replays) > 0 {
		r.in.sayf("%d of %s succeeded.", succeeded, count(len(r.replays), "replay"))
	}
	return nil
}

func (r *replayRun) print(t turn.Turn) {
	const textRunes = 160
	if r.in.JSON {
		r.in.printJSON(t)
	} else {
		result := shorten(cmp.Or(describeFailure(t.Error), t.Text), textRunes)
		r.in.printTable([][]string{{string(t.ID), string(t.State), result}})
	}
}
