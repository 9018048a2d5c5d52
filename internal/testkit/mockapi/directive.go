package mockapi

import (
	"strconv"
	"strings"
)

// Directives tell the mock how to answer. Put any number of them at the end of a prompt's last line. On an earlier
// line, as in a prelude, they are just text.
const (
	// Slow adds 100 deltas, a tenth of a second apart.
	Slow = " MOCK:slow"
	// Hang goes silent after two deltas.
	Hang = " MOCK:hang"
	// Cut drops the connection after two deltas.
	Cut = " MOCK:cut"
	// Think sends Thought before the answer.
	Think = " MOCK:think"
	// Empty answers with no text.
	Empty = " MOCK:empty"
	// Blocks sends each message as several blocks or parts.
	Blocks = " MOCK:blocks"
	// Once limits the line's other directives to the first request that has this line.
	Once = " MOCK:once"
)

// Fail refuses the request in the vendor's own way.
func Fail(failure Failure) string { return " MOCK:fail=" + string(failure) }

// End gives the answer, after any tool calls, another ending than the usual one.
func End(ending Ending) string { return " MOCK:end=" + string(ending) }

// FailAfterTools is Fail for the request that brings the results of the line's tool calls.
func FailAfterTools(failure Failure) string { return Fail(failure) + " MOCK:late" }

// Gate holds the answer, after two deltas, until Server.Release(name). The name is one word.
func Gate(name string) string { return " MOCK:gate=" + name }

// Long adds that many deltas of " ." at full speed.
func Long(deltas int) string { return " MOCK:long=" + strconv.Itoa(deltas) }

// Tool says "Let me check." and calls a tool with input, which is JSON on one line. Several are called one after
// another, and the answer is then "tool said: " and their results.
func Tool(name, input string) string { return " MOCK:tool=" + name + " " + input }

// Call says "Let me check." and calls a caller's function, under whatever name the request offers it. All of a line's
// calls are made at once, and the answer is then "tool said: " and their results. With Tool, they join its last call.
func Call(name, arguments string) string { return " MOCK:call=" + name + " " + arguments }

// Rounds makes the line's calls that many times, each time after their results have come.
func Rounds(count int) string { return " MOCK:rounds=" + strconv.Itoa(count) }

// Say answers with exactly this text, after any tool calls. It must be on one line, and may have \n for a line break.
func Say(text string) string { return " MOCK:say " + text }

// Failure is a way of refusing a request. All but Quota are named after the class that they should lead to.
type Failure string

// The failures.
const (
	None      Failure = ""
	Auth      Failure = "auth"
	Billing   Failure = "billing"
	RateLimit Failure = "rate_limit"
	// Quota is a rate limit that resets in an hour.
	Quota           Failure = "quota"
	Overloaded      Failure = "overloaded"
	ServerError     Failure = "server_error"
	ModelNotFound   Failure = "model_not_found"
	ContextOverflow Failure = "context_overflow"
)

// Ending is why an answer stops, which each vendor says in its own words.
type Ending string

// The endings.
const (
	Whole    Ending = ""
	Length   Ending = "length"
	Filtered Ending = "filtered"
)

// script is what a prompt's last line asks for.
type script struct {
	line string
	// echo is the line without its directives.
	echo                                string
	failure                             Failure
	slow, hang, cut, think, empty, once bool
	blocks, late                        bool
	ending                              Ending
	gate                                string
	extraDeltas                         int
	calls, batch                        []call
	rounds                              int
	say                                 string
}

type call struct{ name, input string }

func parseScript(prompt string) script {
	prompt = strings.TrimRight(prompt, "\r\n")
	plan := script{line: prompt[strings.LastIndexByte(prompt, '\n')+1:]}
	pieces := strings.Split(plan.line, "MOCK:")
	plan.echo = strings.TrimSpace(pieces[0])
	for _, piece := range pieces[1:] {
		word, rest, _ := strings.Cut(piece, " ")
		name, value, _ := strings.Cut(word, "=")
		switch name {
		case "slow":
			plan.slow = true
			plan.extraDeltas = 100
		case "hang":
			plan.hang = true
		case "cut":
			plan.cut = true
		case "think":
			plan.think = true
		case "empty":
			plan.empty = true
		case "once":
			plan.once = true
		case "blocks":
			plan.blocks = true
		case "late":
			plan.late = true
		case "end":
			plan.ending = Ending(value)
		case "fail":
			plan.failure = Failure(value)
		case "gate":
			plan.gate = value
		case "long":
			plan.extraDeltas, _ = strconv.Atoi(value)
		case "call":
			plan.batch = append(plan.batch, call{name: value, input: strings.TrimSpace(rest)})
		case "rounds":
			plan.rounds, _ = strconv.Atoi(value)
		case "say":
			plan.say = strings.ReplaceAll(strings.TrimSpace(rest), `\n`, "\n")
		case "tool":
			plan.calls = append(plan.calls, call{name: value, input: strings.TrimSpace(rest)})
		}
	}
	return plan
}

// nextCalls returns the calls to make once that many have their results.
func (s script) nextCalls(request Request) (calls []call) {
	done := len(request.ToolResults)
	if done < len(s.calls) {
		calls = append(calls, s.calls[done])
	}
	if done >= len(s.calls)-1 && done < len(s.calls)+len(s.batch)*max(s.rounds, 1) {
		for _, function := range s.batch {
			calls = append(calls, call{name: request.Offered(function.name), input: function.input})
		}
	}
	return calls
}
