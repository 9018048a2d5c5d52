package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

type exportCommand struct {
	Conversation string `arg:"" help:"The conversation's id."`
}

// exportAhead is how many turns are read while an earlier one is printed.
const exportAhead = 4

// Run holds a few whole turns at a time, and of the others only their places.
func (c exportCommand) Run(in *invocation) error {
	if c.Conversation == "" {
		return program.Usagef("name the conversation")
	}
	ctx, err := in.openToRead()
	if err != nil {
		return err
	}
	places, err := c.places(ctx, in)
	if err != nil {
		return err
	}
	if !in.JSON {
		in.printf("# %s", oneLine(c.Conversation))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reads []func() (wholeTurn, error)
	for index := range places {
		for len(reads) <= exportAhead && index+len(reads) < len(places) {
			reads = append(reads, in.startReading(ctx, places[index+len(reads)].id))
		}
		whole, err := reads[0]()
		reads = slices.Delete(reads, 0, 1)
		switch {
		case err != nil:
			return fmt.Errorf("the export is incomplete: %w", err)
		case in.broken():
			return nil
		case in.JSON:
			in.printJSON(whole)
		default:
			in.printMarkdown(index+1, whole.Turn, *whole.Request)
		}
	}
	return nil
}

// startReading reads a turn and its request in the background, and returns the function that waits for them.
func (in *invocation) startReading(ctx context.Context, id turn.ID) func() (wholeTurn, error) {
	read := sync.OnceValues(func() (wholeTurn, error) {
		found, err := in.link.Get(ctx, id)
		if err != nil {
			return wholeTurn{}, err
		}
		request, err := in.link.Request(ctx, id)
		return wholeTurn{Turn: found, Request: &request}, err
	})
	go func() { _, _ = read() }() // The caller gets the same results.
	return read
}

// place is what it takes to put a turn in order.
type place struct {
	id        turn.ID
	order     uint64
	createdAt time.Time
	replay    bool
}

// places returns the conversation's turns in order, or an error if it has none.
func (c exportCommand) places(ctx context.Context, in *invocation) ([]place, error) {
	own, other := cmp.Or(in.Account, turn.Operator), ""
	query := turn.Query{
		Account: cmp.Or(in.Account, turn.EveryAccount), Conversation: c.Conversation,
		OmitText: true, Limit: turn.MaxPageTurns,
	}
	// A turn that finishes during the listing may be listed twice.
	places := map[turn.ID]place{}
	for found, err := range in.link.All(ctx, query) {
		switch {
		case err != nil:
			return nil, err
		case found.Conversation == "": // This is all that a forget leaves.
		case found.Account != own:
			other = found.Account
		default:
			places[found.ID] = place{found.ID, found.Order, found.CreatedAt, found.ReplayOf != ""}
		}
	}
	switch {
	case len(places) > 0:
		return inOrder(slices.Collect(maps.Values(places))), nil
	case other != "":
		return nil, inOtherAccount(c.Conversation, other)
	default:
		return nil, program.Usagef("the account %s has no conversation %q; it may have been forgotten, or have "+
			"expired. `turnpike conversations` lists those that it has", own, c.Conversation)
	}
}

// inOrder sorts turns as the conversation took them. A replay has the order of its original although it ran later, so
// it is put in by its time.
func inOrder(places []place) []place {
	replays := slices.DeleteFunc(slices.Clone(places), func(p place) bool { return !p.replay })
	originals := slices.DeleteFunc(places, func(p place) bool { return p.replay })
	slices.SortFunc(replays, func(a, b place) int { return a.createdAt.Compare(b.createdAt) })
	slices.SortFunc(originals, func(a, b place) int { return cmp.Compare(a.order, b.order) })
	var sorted []place
	for _, original := range originals {
		for ; len(replays) > 0 && replays[0].createdAt.Before(original.createdAt); replays = replays[1:] {
			sorted = append(sorted, replays[0])
		}
		sorted = append(sorted, original)
	}
	return append(sorted, replays...)
}

func (in *invocation) printMarkdown(number int, t turn.Turn, request turn.Request) {
	in.printf("\n## Turn %d\n", number)
	for _, fact := range [][2]string{
		{"Id", string(t.ID)}, {"Time", t.CreatedAt.UTC().Format(time.RFC3339)}, {"State", string(t.State)},
		{"Model", t.Model}, {"User", t.User}, {"Replay of", string(t.ReplayOf)}, {"Replayed by", string(t.ReplayedBy)},
		{"Error", describeFailure(t.Error)},
	} {
		if fact[1] != "" {
			in.printf("- %s: %s", fact[0], oneLine(fact[1]))
		}
	}
	for index, attempt := range t.Attempts {
		if attempt.Error != nil {
			in.printf("- Attempt %d: %s", index+1, oneLine(describeAttempt(attempt)))
		}
	}
	for index, image := range request.Images {
		in.printf("- Image %d: %s", index+1, oneLine(describeImage(image)))
	}
	for _, option := range describeOptions(t, request) {
		in.printf("- %s: %s", option[0], oneLine(option[1]))
	}
	in.printSection("System", request.System)
	for _, message := range request.History {
		in.printMessage("History: "+oneLine(string(message.Role)), message)
	}
	in.printMessage("User", request.UserMessage())
	in.printMessage("Assistant", answerOf(t))
}

func (in *invocation) printMessage(heading string, message turn.Message) {
	in.printSection(heading, message.Content)
	for _, part := range describeParts(message) {
		in.printSection(heading+": "+oneLine(part[0]), part[1])
	}
}

func (in *invocation) printSection(heading, text string) {
	if text != "" {
		in.printf("\n### %s\n", heading)
		in.answer(strings.TrimSuffix(text, "\n") + "\n")
	}
}
