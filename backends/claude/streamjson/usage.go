package streamjson

import (
	"cmp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// runningUsage has the tokens of the turn's model calls, for a turn that is cut off before its result line sums them.
type runningUsage struct{ earlierCalls, call turn.Usage }

// trackUsage tells the stream what the turn has used so far.
func (p *Parser) trackUsage(line *outputLine, stream *backends.Stream) {
	used := &p.usage
	var result turn.Usage
	switch {
	case line.Parent != "":
		return
	case line.Type == "result" && p.ownsResult(line):
		result = line.usage()
	case p.waiting():
		return
	case line.Event.Type == "message_start":
		used.earlierCalls = used.earlierCalls.Plus(used.call)
		used.call = turn.Usage(line.Event.Message.Usage)
	case line.Event.Type == "message_delta":
		used.call.Output = cmp.Or(line.Event.Usage.Output, used.call.Output)
	default:
		return
	}
	// The result of an interrupted turn leaves out the call that was under way.
	soFar := used.earlierCalls.Plus(used.call)
	if result.Total() >= soFar.Total() {
		soFar = result
	}
	stream.Usage(soFar)
}
