package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

type showCommand struct {
	ID turnRef `arg:"" help:"The turn's id, or a unique prefix."`
}

// wholeTurn is a turn with its request, as show and export print it in JSON.
type wholeTurn struct {
	turn.Turn
	Request *turn.Request `json:"request,omitempty"`
}

func (c showCommand) Run(in *invocation) error {
	ctx, found, err := in.find(c.ID)
	if err != nil {
		return err
	}
	whole := wholeTurn{Turn: found}
	// A forget has no request, and a turn whose request cannot be read is still worth showing.
	request, err := in.link.Request(ctx, found.ID)
	if err == nil {
		whole.Request = &request
	} else if turn.AsRefusal(err).Code == turn.CodeNotFound {
		err = nil
	}
	if in.JSON {
		in.printJSON(whole)
		return err
	}
	rows := describeTurn(found)
	for index, image := range request.Images {
		rows = append(rows, []string{fmt.Sprint("Image ", index+1), describeImage(image)})
	}
	in.printTable(append(rows, describeOptions(found, request)...))
	in.printToolUse(found)
	if whole.Request == nil {
		request.Message = found.Preview
	}
	for _, part := range slices.Concat(
		describeParts(request.UserMessage()), [][]string{{"Message", request.Message}, {"Answer", found.Text}},
		describeParts(answerOf(found)),
	) {
		if part[1] != "" {
			in.printf("\n%s:\n%s", oneLine(part[0]), strings.TrimRight(part[1], "\n"))
		}
	}
	return err
}

func describeImage(image turn.Image) string {
	return image.MimeType + ", " + count(len(image.Data), "byte")
}

func describeTurn(t turn.Turn) [][]string {
	rows := [][]string{
		{"Turn", string(t.ID)}, {"State", string(t.State)}, {"Waiting", t.Waiting}, {"Error", describeFailure(t.Error)},
		{"Account", t.Account}, {"Conversation", t.Conversation}, {"User", t.User}, {"Model", t.Model},
		{"Agent", t.Agent}, {"Session", describeSession(t.Session)}, {"Replay of", string(t.ReplayOf)},
		{"Replayed by", string(t.ReplayedBy)}, {"Priority", string(t.Priority)},
		{"Metadata", string(t.Metadata)}, {"Accepted", clock(t.CreatedAt)},
	}
	if !t.FinishedAt.IsZero() {
		rows = append(rows, []string{"Took", span(t.FinishedAt.Sub(t.CreatedAt))})
	}
	if t.Usage != (turn.Usage{}) {
		tokens := fmt.Sprintf("%d in, %d out, %d read from cache, %d written to cache",
			t.Usage.Input, t.Usage.Output, t.Usage.CacheRead, t.Usage.CacheWrite)
		rows = append(rows, []string{"Tokens", tokens})
	}
	for index, attempt := range t.Attempts {
		rows = append(rows, []string{fmt.Sprint("Attempt ", index+1), describeAttempt(attempt)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func describeSession(session *turn.Session) string {
	switch {
	case session == nil:
		return ""
	case session.Warm:
		return session.ID + " (resumed, warm)"
	case session.Resumed:
		return session.ID + " (resumed)"
	case session.Reason != "":
		return fmt.Sprintf("%s (new: %s)", session.ID, session.Reason)
	default:
		return session.ID + " (new)"
	}
}

func describeAttempt(attempt turn.Attempt) string {
	text := attempt.Model + " skipped"
	if attempt.Worker != "" {
		text = attempt.Model + " on " + attempt.Worker
	}
	if attempt.CLIVersion != "" {
		text += ", CLI " + attempt.CLIVersion
	}
	if attempt.Error != nil && attempt.SideEffects {
		text += ", may have had side effects"
	}
	if attempt.Error != nil {
		text += ": " + describeFailure(attempt.Error)
	}
	return text
}

func describeFailure(failure *turn.Failure) string {
	switch {
	case failure == nil:
		return ""
	case failure.RetryAt.IsZero():
		return failure.Error()
	default:
		return fmt.Sprintf("%s (try again after %s)", failure.Error(), clock(failure.RetryAt))
	}
}
