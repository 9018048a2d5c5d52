package codex

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

const usageUpdated = "thread/tokenUsage/updated"

// notification holds what is read from the params of any notification.
type notification struct {
	ThreadID, TurnID, ItemID string
	Delta                    string
	Item                     item
	Turn                     turnState
	Error                    turnError
	WillRetry                bool
	TokenUsage               struct{ Total, Last tokens }
	RateLimits               struct{ Primary, Secondary window }
}

type turnState struct {
	ID, Status string
	Error      turnError
}

// tokens counts cached tokens as part of the input.
type tokens struct{ InputTokens, CachedInputTokens, CacheWriteInputTokens, OutputTokens int64 }

func (t tokens) plus(more tokens) tokens {
	t.InputTokens += more.InputTokens
	t.CachedInputTokens += more.CachedInputTokens
	t.CacheWriteInputTokens += more.CacheWriteInputTokens
	t.OutputTokens += more.OutputTokens
	return t
}

// window is one of a plan's usage limits.
type window struct {
	UsedPercent float64
	ResetsAt    int64
}

// answer follows one turn's notifications.
type answer struct {
	thread string
	// total is the session's count of the thread's usage, which the answer keeps up to date.
	total    *tokens
	stream   *backends.Stream
	messages messages
	tools    tools

	// turn is empty until Codex has named it.
	turn  string
	ended *turnState
	// filtered is set when Codex is about to retry an answer that the vendor's filter stopped.
	filtered error
	usage    turn.Usage
	resetAt  time.Time
}

func newAnswer(thread string, total *tokens, setup backends.Setup, stream *backends.Stream) *answer {
	return &answer{
		thread: thread, total: total, stream: stream,
		messages: messages{stream: stream}, tools: newTools(setup, stream),
	}
}

// belongsTo binds the answer to the turn that the prompt started, which turn/started may have announced already.
func (a *answer) belongsTo(id string) error {
	if id == "" || a.turn != "" && a.turn != id {
		return backends.Killed(turn.ClassFormat, "codex is running a turn that was not asked for")
	}
	a.turn = id
	return nil
}

func (a *answer) over() bool { return a.ended != nil }

// decided reports whether nothing that Codex may yet say can change the outcome.
func (a *answer) decided() bool { return a.over() || a.filtered != nil }

// feed takes one line from Codex.
func (a *answer) feed(message jsonrpc.Message) {
	var params notification
	// A new kind of item may give a member another type, and must be seen all the same.
	err := json.Unmarshal(message.Params, &params)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	unreadable := err != nil && !mistyped
	ofAnotherThread := params.ThreadID != "" && params.ThreadID != a.thread
	if unreadable || ofAnotherThread {
		a.stream.Line(len(message.Line))
		return
	}
	if message.Method == "turn/started" && a.turn == "" {
		a.turn = params.Turn.ID
	}
	ours := a.turn != "" && !a.over() && (params.TurnID == a.turn || params.Turn.ID == a.turn)
	// counted is how much of the line counts against the output limits.
	counted := len(message.Line)
	switch method := message.Method; {
	case method == usageUpdated:
		a.addUsage(params.TokenUsage.Total, params.TokenUsage.Last, ours)
	case method == "account/rateLimits/updated":
		a.noteLimits(params.RateLimits.Primary, params.RateLimits.Secondary)
	case !ours:
	case method == "item/agentMessage/delta":
		a.messages.add(params.ItemID, params.Delta)
		return
	case method == "item/reasoning/summaryTextDelta" || method == "item/reasoning/textDelta":
		a.stream.Thinking(params.Delta)
		return
	case method == "item/started" || method == "item/completed":
		a.feedItem(params.Item, method == "item/started")
		// These repeat the prompt, with its images, and text that was counted as it came. A call of the caller's
		// repeats its result.
		if params.Item.Type == "userMessage" || params.Item.Type == "agentMessage" || a.tools.isCallers(params.Item) {
			counted = 0
		}
	case method == "error" && params.WillRetry:
		a.retry(params.Error)
	case method == "turn/completed":
		a.ended = &params.Turn
		counted = 0
	}
	a.stream.Line(counted)
}

// retry voids what is unfinished of a model call that Codex will repeat.
func (a *answer) retry(cause turnError) {
	if failure := cause.incomplete(); failure != nil && failure.Class == turn.ClassInvalid {
		a.filtered = failure
	}
	a.messages.retry()
	a.tools.endSearches()
}

func (a *answer) feedItem(item item, started bool) {
	switch item.Type {
	case "agentMessage":
		if started {
			a.messages.start(item.ID)
		} else {
			a.messages.complete(item.Text)
		}
	case "contextCompaction":
		a.stream.Compacting(started)
	case "userMessage", "hookPrompt", "reasoning", "plan":
	default:
		a.tools.report(item, started)
	}
}

// addUsage sums the turn's model calls. Codex repeats its last report now and then, which leaves the total as it was.
func (a *answer) addUsage(total, last tokens, ours bool) {
	if ours && total != *a.total {
		a.usage.Input += max(last.InputTokens-last.CachedInputTokens-last.CacheWriteInputTokens, 0)
		a.usage.Output += last.OutputTokens
		a.usage.CacheRead += last.CachedInputTokens
		a.usage.CacheWrite += last.CacheWriteInputTokens
		a.stream.Usage(a.usage)
		a.messages.endCall()
	}
	*a.total = total
}

// noteLimits records when the last of the used-up limits resets.
func (a *answer) noteLimits(windows ...window) {
	for _, limit := range windows {
		at := time.Unix(limit.ResetsAt, 0)
		if limit.UsedPercent >= 100 && at.After(a.resetAt) {
			a.resetAt = at
		}
	}
}

// failure returns why a turn that is decided has no answer, or nil if it has one.
func (a *answer) failure(record rollout) error {
	switch {
	case a.filtered != nil:
		return a.filtered
	case a.ended.Status == "interrupted":
		return backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case a.ended.Status == "failed":
		return a.ended.Error.failure(a.resetAt)
	case a.ended.Status != "completed":
		return backends.Reported(turn.ClassFormat, "codex ended the turn with the unknown status %.60q", a.ended.Status)
	case a.messages.open:
		// Codex cannot read a message with a refusal in it, so it leaves the message unfinished and reports success.
		return backends.CheckEnding("refusal")
	case record.lastStatus != "":
		return backends.CheckEnding(record.lastStatus)
	}
	return nil
}
