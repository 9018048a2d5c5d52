package streamjson

import (
	"cmp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// runningUsage has the tokens of the turn's model calls, for a turn that is cut off before its result line sums them.
type runningUsage struct {
	earlierCalls, call turn.Usage
	// earlierRuns is what has been reported for the runs that paused this turn of Claude's.
	earlierRuns turn.Usage
}

func (u *runningUsage) begin(call turn.Usage) { u.earlierCalls, u.call = u.soFar(), call }

func (u *runningUsage) soFar() turn.Usage { return u.earlierCalls.Plus(u.call) }

// ofThisRun returns the part of a result line's sum that no earlier run has reported.
func (u *runningUsage) ofThisRun(result *outputLine) turn.Usage {
	sum, reported := result.usage(), u.earlierRuns
	return turn.Usage{
		Input: max(sum.Input-reported.Input, 0), Output: max(sum.Output-reported.Output, 0),
		CacheRead: max(sum.CacheRead-reported.CacheRead, 0), CacheWrite: max(sum.CacheWrite-reported.CacheWrite, 0),
	}
}

// trackUsage tells the stream what the turn has used so far.
func (p *Parser) trackUsage(line *outputLine, stream *backends.Stream) {
	used := &p.usage
	var result turn.Usage
	switch {
	case line.Parent != "":
		return
	case line.Type == "result" && p.ownsResult(line):
		result = used.ofThisRun(line)
	case p.waiting():
		return
	case line.Event.Type == "message_start":
		used.begin(turn.Usage(line.Event.Message.Usage))
	case line.Event.Type == "message_delta":
		// These counts are totals, and some gateways give the input's only here.
		call, last := &used.call, line.Event.Usage
		call.Input, call.Output = cmp.Or(last.Input, call.Input), cmp.Or(last.Output, call.Output)
		call.CacheRead = cmp.Or(last.CacheRead, call.CacheRead)
		call.CacheWrite = cmp.Or(last.CacheWrite, call.CacheWrite)
	default:
		return
	}
	// The result of an interrupted turn leaves out the call that was under way.
	soFar := used.soFar()
	if result.Total() >= soFar.Total() {
		soFar = result
	}
	stream.Usage(soFar)
}
