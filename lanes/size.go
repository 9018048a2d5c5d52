package lanes

import (
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

// These bounds keep an entry well below NATS's message size, whatever its turn does. They count bytes of JSON, in which
// one byte of text can take six.
const (
	// MaxQuestionBytes bounds the tool and the input of one pending approval, which is never shortened.
	MaxQuestionBytes = 64 << 10
	// MaxOpenQuestionBytes bounds all questions whose answers a worker awaits for one turn.
	MaxOpenQuestionBytes = 2 * MaxQuestionBytes

	// maxSettledBytes bounds the other approvals, and maxToolBytes the tool calls of all attempts together.
	maxSettledBytes = 32 << 10
	maxToolBytes    = 96 << 10
	maxFailureBytes = 1500
)

// textLimits are the lengths to which texts are cut, one after the other, until they fit.
var textLimits = []int{2000, 1000, 400, 100}

// QuestionBytes returns what a question counts against MaxQuestionBytes.
func QuestionBytes(tool, input string) int { return encodedSize(tool) + encodedSize(input) }

func encodedSize[T string | []turn.Tool | turn.Approval](value T) int {
	data, _ := json.Marshal(value) // These types always have a JSON form.
	return len(data)
}

// clipFailure shortens a failure's message.
func clipFailure(message string) string {
	const roomForEscapes = 2 * maxFailureBytes
	message = clip.Text(message, maxFailureBytes)
	for encodedSize(message) > roomForEscapes {
		message = clip.Text(message, len(message)/2)
	}
	return message
}

// WithTools records the tool calls of the running attempt. If the calls of all attempts are too much for one entry,
// the later attempts keep the most.
func (e Entry) WithTools(calls []turn.Tool) Entry {
	e = e.AmendAttempt(func(attempt *turn.Attempt) { attempt.Tools = calls })
	room := maxToolBytes
	for index := len(e.Turn.Attempts) - 1; index >= 0; index-- {
		attempt := &e.Turn.Attempts[index]
		var size int
		attempt.Tools, size = fitTools(attempt.Tools, room)
		room -= size
	}
	return e
}

// fitTools returns the calls with texts that are short enough for the room, or nil if no length is, and their size.
func fitTools(calls []turn.Tool, room int) (fitted []turn.Tool, size int) {
	if len(calls) == 0 {
		return nil, 0
	}
	if size = encodedSize(calls); size <= room {
		return calls, size
	}
	for _, limit := range textLimits {
		fitted = slices.Clone(calls)
		for index, call := range calls {
			fitted[index].Input, fitted[index].Output = clip.Ends(call.Input, limit), clip.Ends(call.Output, limit)
		}
		if size = encodedSize(fitted); size <= room {
			return fitted, size
		}
	}
	return nil, 0
}

// fitApprovals returns a copy of the approvals in which the settled ones have lost the middle of a long input, and the
// oldest of them are gone if they are too many. Those that are awaited stay as they are.
func fitApprovals(approvals []turn.Approval, awaited []string) (kept []turn.Approval) {
	// A text that has been cut is a little longer than its limit, and must not be cut again.
	const inputBytes, cutInputBytes = 1000, 1100
	room := maxSettledBytes
	for _, approval := range slices.Backward(approvals) {
		if approval.State != turn.ApprovalPending && !slices.Contains(awaited, approval.ID) {
			approval.Tool = clip.Text(approval.Tool, maxChargedName)
			if len(approval.Input) > cutInputBytes {
				approval.Input = clip.Middle(approval.Input, inputBytes)
			}
			if room -= encodedSize(approval); room < 0 {
				continue
			}
		}
		kept = append(kept, approval)
	}
	slices.Reverse(kept)
	return kept
}
