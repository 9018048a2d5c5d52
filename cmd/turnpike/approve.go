package main

import (
	"context"
	"fmt"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

// approvalTarget holds the arguments that name an approval.
type approvalTarget struct {
	ID       turnRef `arg:"" name:"turn" help:"The turn's id, or a unique prefix."`
	Approval string  `arg:"" optional:"" help:"The approval's id. It may be left out if only one is pending."`
}

type approveCommand struct{ approvalTarget }

func (c approveCommand) Run(in *invocation) error {
	ctx, id, question, err := c.find(in)
	if err != nil {
		return err
	}
	// Without an id, the call that is pending now may not be the one that the user has seen.
	if keys := openKeyboard(); c.Approval == "" && keys != nil {
		keys.discard()
		in.sayQuestion(question, "[y/N]")
		line, err := keys.readLine(ctx, func() bool { return true })
		if err != nil {
			return err
		} else if !meansYes(line) {
			return fmt.Errorf("approval %s is left as it is", question.ID)
		}
	}
	return in.decide(ctx, turn.Decision{ID: id, Approval: question.ID, Allow: new(true)})
}

type denyCommand struct {
	approvalTarget
	Reason string `placeholder:"TEXT" help:"Why, for the model and the record."`
}

func (c denyCommand) Run(in *invocation) error {
	ctx, id, question, err := c.find(in)
	if err != nil {
		return err
	}
	return in.decide(ctx, turn.Decision{ID: id, Approval: question.ID, Allow: new(false), Reason: c.Reason})
}

// find opens the store, and returns the turn and the approval that are meant. Of an approval that is named, it returns
// only the id.
func (t approvalTarget) find(in *invocation) (context.Context, turn.ID, turn.Approval, error) {
	ctx, found, err := in.find(t.ID)
	if err != nil || t.Approval != "" {
		return ctx, found.ID, turn.Approval{ID: t.Approval}, err
	}
	pending := found.PendingApprovals()
	switch len(pending) {
	case 0:
		err = fmt.Errorf("no approval of %s is pending; see: turnpike show %[1]s", found.ID)
	case 1:
		return ctx, found.ID, pending[0], nil
	default:
		for _, question := range pending {
			in.sayf("[%s]%s", describeApproval(question), quoteLines(inputMargin, question.Input))
		}
		err = program.Usagef("%d approvals are pending; name one after the turn's id", len(pending))
	}
	return ctx, found.ID, turn.Approval{}, err
}

// decide answers an approval, and prints what was decided.
func (in *invocation) decide(ctx context.Context, decision turn.Decision) error {
	decided, err := in.link.Decide(ctx, decision)
	if err != nil {
		return err
	}
	if approval, _ := decided.Approval(decision.Approval); in.JSON {
		in.printJSON(approval)
	} else {
		in.printf("%s%s", describeApproval(approval), quoteLines(inputMargin, approval.Input))
	}
	return nil
}
