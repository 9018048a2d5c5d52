package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// toldInputBytes is how much of a call's input the next turn is told.
const toldInputBytes = 500

// unfinishedTurns returns, as dialogue, turns that may have acted but gave no answer. Their sessions were rolled back,
// so without this the model would know nothing of what they left half done. The result is void if ctx has ended.
func (h history) unfinishedTurns(ctx context.Context, ids []turn.ID) (messages []turn.Message) {
	for _, id := range ids {
		entry := h.lastEntry(ctx, id)
		note := describeUnfinished(entry.Turn.State, h.startedCalls(ctx, entry))
		said, _ := h.messageOf(ctx, entry)
		messages = append(messages, said, turn.Message{Role: turn.Assistant, Content: note})
	}
	return messages
}

// startedCalls returns the calls with side effects that a turn's last attempt is known to have made.
func (h history) startedCalls(ctx context.Context, entry lanes.Entry) []turn.Tool {
	if len(entry.Turn.Attempts) == 0 {
		return nil
	}
	calls := slices.Clone(entry.Turn.Attempts[len(entry.Turn.Attempts)-1].Tools)
	if len(calls) == 0 {
		// A worker that was lost stored no calls, but its events may still be there.
		events, _ := h.store.Events(ctx, entry.Turn.ID, turn.Cursor{Fence: entry.Fence})
		for _, event := range events {
			if event.Tool != nil {
				calls = turn.RecordTool(calls, *event.Tool)
			}
		}
		calls = withoutUnapproved(calls, entry.Turn.Approvals)
	}
	return slices.DeleteFunc(calls, func(call turn.Tool) bool { return !call.SideEffects })
}

// withoutUnapproved drops the calls whose questions expired. Some CLIs report a call as started before they ask.
func withoutUnapproved(calls []turn.Tool, approvals []turn.Approval) []turn.Tool {
	// A call and its approval keep different amounts of a long input, but both have this much of its start.
	const comparedBytes = 400
	for _, approval := range approvals {
		at := slices.IndexFunc(calls, func(call turn.Tool) bool {
			return call.Status == turn.ToolStarted && call.Name == approval.Tool &&
				clip.Text(call.Input, comparedBytes) == clip.Text(approval.Input, comparedBytes)
		})
		if at >= 0 && approval.State == turn.ApprovalExpired {
			calls = slices.Delete(calls, at, at+1)
		}
	}
	return calls
}

func describeUnfinished(state turn.State, calls []turn.Tool) string {
	var text strings.Builder
	ending := "failed"
	if state == turn.Cancelled {
		ending = "was cancelled"
	}
	fmt.Fprintf(&text, "(Work on this message began, but it %s before there was an answer. ", ending)
	text.WriteString(listCalls(calls))
	text.WriteString("Any part of the work may have taken effect, so check before repeating it.)")
	return text.String()
}

func describeCut(calls []turn.Tool) string {
	return "(This answer was ended early. " + listCalls(calls) + "The work has taken effect.)\n"
}

func listCalls(calls []turn.Tool) string {
	var text strings.Builder
	if len(calls) > 0 {
		text.WriteString("These tool calls had been started, and perhaps others:\n")
	}
	for _, call := range calls {
		input := cmp.Or(clip.Text(call.Input, toldInputBytes), "(input unknown)")
		fmt.Fprintf(&text, "- %s [%s]: %s\n", call.Name, call.Status, input)
	}
	return text.String()
}
