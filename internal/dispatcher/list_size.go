package dispatcher

import (
	"slices"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// listedInputBytes is how much a listing shows of what a tool was asked to do.
const listedInputBytes = 500

// lighten takes from a freshly read entry what only a get shows: the output of its tool calls, and the rest of their
// input. A pending approval stays whole, since nobody should approve a call from an excerpt.
func lighten(entry *lanes.Entry) {
	heavy := len(entry.Turn.Approvals) > 0
	for _, attempt := range entry.Turn.Attempts {
		for index, call := range attempt.Tools {
			attempt.Tools[index].Input, attempt.Tools[index].Output = clip.Text(call.Input, listedInputBytes), ""
			heavy = true
		}
	}
	for index, approval := range entry.Turn.Approvals {
		if approval.State != turn.ApprovalPending {
			entry.Turn.Approvals[index].Input = clip.Text(approval.Input, listedInputBytes)
		}
	}
	if heavy {
		entry.EncodedPayload = slices.Clone(entry.EncodedPayload) // As a part of the record, it kept all of that.
	}
}

// listedBytes returns about how much of a page a turn's texts take.
func listedBytes(listed turn.Turn) int {
	const envelopeBytes = 128
	size := len(listed.Text) + len(listed.LastMessage)
	for _, call := range listed.ToolCalls {
		size += envelopeBytes + len(call.Arguments)
	}
	for _, attempt := range listed.Attempts {
		for _, call := range attempt.Tools {
			size += envelopeBytes + len(call.Input)
		}
	}
	for _, approval := range listed.Approvals {
		size += envelopeBytes + len(approval.Input) + len(approval.Reason)
	}
	return size
}
