package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

// turnRef is how the command line names a turn: by its id, or by a turn.IDPrefix that no other turn has.
type turnRef string

func (r turnRef) prefix() turn.IDPrefix { return turn.IDPrefix(strings.ToLower(string(r))) }

func (r turnRef) check() error { return r.prefix().Check() }

// resolve returns the id of the turn that is meant. If several might be, it lists them and fails.
func (in *invocation) resolve(ctx context.Context, ref turnRef) (turn.ID, error) {
	if id := turn.ID(ref.prefix()); id.Check() == nil {
		return id, nil
	}
	found, err := in.link.Search(ctx, ref.prefix())
	switch {
	case err != nil:
		return "", err
	case len(found.Turns) == 0:
		return "", program.Usagef("%q is not a turn id in %s, nor the start of one or of its last part; "+
			"see `turnpike turns`", ref, in.link.Place)
	case len(found.Turns) == 1:
		return found.Turns[0].ID, nil
	}
	const textRunes = 60
	var candidates strings.Builder
	for _, match := range found.Turns {
		fmt.Fprintf(&candidates, "\n  %s  %-9s  %s", match.ID, match.State, oneLine(shorten(match.Preview, textRunes)))
	}
	if found.More {
		candidates.WriteString("\n  and more")
	}
	return "", program.Usagef("%q is ambiguous; give the start of the last part of one of these ids:%s",
		ref, &candidates)
}

// find opens the store and gets a turn from it.
func (in *invocation) find(ref turnRef) (context.Context, turn.Turn, error) {
	if err := ref.check(); err != nil {
		return nil, turn.Turn{}, err
	}
	ctx, err := in.openToRead()
	if err != nil {
		return nil, turn.Turn{}, err
	}
	id, err := in.resolve(ctx, ref)
	if err != nil {
		return nil, turn.Turn{}, err
	}
	found, err := in.link.Get(ctx, id)
	if err != nil {
		err = fmt.Errorf("%s: %w", in.link.Place, err)
	}
	return ctx, found, err
}
