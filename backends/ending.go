package backends

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// The vendors' reasons for ending a message, in lower case and without underscores or hyphens.
var (
	goodEndings    = []string{"stop", "endturn", "stopsequence", "completed", "eos", "eostoken"}
	toolEndings    = []string{"tooluse", "toolcalls", "functioncall"}
	refusedEndings = []string{
		"refusal", "contentfilter", "safety", "recitation", "blocklist", "prohibitedcontent", "spii", "imagesafety",
	}
	lengthEndings   = []string{"length", "maxtokens", "maxoutputtokens"}
	overflowEndings = []string{"modellength", "modelcontextwindowexceeded"}
)

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

func plainEnding(reason string) string { return withoutSeparators.Replace(strings.ToLower(reason)) }

// EndsAtTool reports whether a stop reason says that the model paused for a tool call.
func EndsAtTool(reason string) bool { return slices.Contains(toolEndings, plainEnding(reason)) }

// EndsAtLength reports whether a stop reason says that the message reached the limit on its length.
func EndsAtLength(reason string) bool { return slices.Contains(lengthEndings, plainEnding(reason)) }

// CheckEnding returns an *Error unless the stop reason of a turn's last message is known to mean a whole answer.
func CheckEnding(reason string) error {
	plain := plainEnding(reason)
	switch {
	case slices.Contains(goodEndings, plain):
		return nil
	case slices.Contains(refusedEndings, plain):
		return Reported(turn.ClassInvalid, "the vendor refused or filtered the answer (%s)", reason)
	case slices.Contains(lengthEndings, plain):
		return Reported(turn.ClassFormat, "the answer was cut off at the model's output limit (%s)", reason)
	case slices.Contains(overflowEndings, plain):
		return Reported(turn.ClassContextOverflow,
			"the answer was cut off at the end of the context window (%s)", reason)
	default:
		return Reported(turn.ClassFormat,
			"the answer ended with the reason %.60q, which is not known to mean that it is whole", reason)
	}
}
