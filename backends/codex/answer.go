package codex

import (
	"encoding/json"
	"strings"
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
	WillRetry                bool
	TokenUsage               struct{ Total, Last tokens }
	RateLimits               struct{ Primary, Secondary window }
}

type turnState struct {
	ID, Status string
	Error      turnError
}

type item struct{ Type, ID, Text, Status, Server, Tool string }

// tokens counts cached tokens as part of the input.
type tokens struct{ InputTokens, CachedInputTokens, CacheWriteInputTokens, OutputTokens int64 }

// window is one of a plan's usage limits.
type window struct {
	UsedPercent float64
	ResetsAt    int64
}

// answer follows one turn's notifications.
type answer struct {
	thread   string
	total    *tokens
	readOnly []string
	stream   *backends.Stream

	// turn is empty until Codex has named it.
	turn    string
	ended   *turnState
	usage   turn.Usage
	resetAt time.Time
	// calls holds the ids of the tool calls that were reported.
	calls map[string]bool

	messageID string
	message   strings.Builder
	// provisional says that the model call which is writing the message may yet be cut and repeated.
	provisional bool
}

func newAnswer(thread string, total *tokens, readOnly []string, stream *backends.Stream) *answer {
	return &answer{thread: thread, total: total, readOnly: readOnly, stream: stream, calls: map[string]bool{}}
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

func (a *answer) feed(message jsonrpc.Message) {
	var params notification
	if json.Unmarshal(message.Params, &params) != nil || params.ThreadID != "" && params.ThreadID != a.thread {
		a.stream.Line(len(message.Line))
		return
	}
	if message.Method == "turn/started" && a.turn == "" {
		a.turn = params.Turn.ID
	}
	ours := a.turn != "" && !a.over() && (params.TurnID == a.turn || params.Turn.ID == a.turn)
	counted := len(message.Line)
	switch method := message.Method; {
	case method == usageUpdated:
		a.addUsage(params.TokenUsage.Total, params.TokenUsage.Last, ours)
	case method == "account/rateLimits/updated":
		a.noteLimits(params.RateLimits.Primary, params.RateLimits.Secondary)
	case !ours:
	case method == "item/agentMessage/delta":
		a.say(params.ItemID, params.Delta)
		return
	case method == "item/reasoning/summaryTextDelta" || method == "item/reasoning/textDelta":
		a.stream.Thinking(params.Delta)
		return
	case method == "item/started" || method == "item/completed":
		a.feedItem(params.Item, method == "item/started")
		// These repeat the prompt, with its images, and text that was counted as it came.
		if params.Item.Type == "userMessage" || params.Item.Type == "agentMessage" {
			counted = 0
		}
	case method == "error" && params.WillRetry && a.provisional:
		a.stream.Discard()
		a.messageID, a.provisional = "", false
		a.message.Reset()
	case method == "turn/completed":
		a.ended, counted = &params.Turn, 0
	}
	a.stream.Line(counted)
}

// say adds text to a message, and starts the message if it is a new one.
func (a *answer) say(id, text string) {
	if text == "" {
		a.stream.Line(0)
		return
	}
	if id != a.messageID || a.message.Len() == 0 {
		a.messageID, a.provisional = id, true
		a.message.Reset()
		a.stream.Message()
	}
	a.message.WriteString(text)
	a.stream.Delta(text)
}

func (a *answer) feedItem(item item, started bool) {
	switch item.Type {
	case "agentMessage":
		if !started {
			a.completeMessage(item)
		}
	case "contextCompaction":
		a.stream.Compacting(started)
	default:
		a.reportTool(item, started)
	}
}

// completeMessage makes the streamed text equal to the whole message, for a provider that sent few deltas or none.
func (a *answer) completeMessage(item item) {
	rest := item.Text
	if item.ID == a.messageID {
		var continues bool
		if rest, continues = strings.CutPrefix(item.Text, a.message.String()); !continues {
			a.stream.Discard()
			a.message.Reset()
		}
	}
	if rest != "" {
		a.say(item.ID, rest)
	}
}

// addUsage sums the turn's model calls. Codex repeats its last report now and then, which leaves the total as it was.
func (a *answer) addUsage(total, last tokens, ours bool) {
	if ours && total != *a.total {
		a.usage.Input += max(last.InputTokens-last.CachedInputTokens-last.CacheWriteInputTokens, 0)
		a.usage.Output += last.OutputTokens
		a.usage.CacheRead += last.CachedInputTokens
		a.usage.CacheWrite += last.CacheWriteInputTokens
		a.provisional = false
	}
	*a.total = total
}

func (a *answer) noteLimits(windows ...window) {
	for _, limit := range windows {
		if at := time.Unix(limit.ResetsAt, 0); limit.UsedPercent >= 100 && at.After(a.resetAt) {
			a.resetAt = at
		}
	}
}

// result returns the answer of a turn that is over.
func (a *answer) result(compaction bool) (backends.Result, error) {
	switch {
	case a.ended.Status == "interrupted":
		return backends.Result{}, backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case a.ended.Status != "completed":
		return backends.Result{}, a.ended.Error.failure(a.resetAt)
	case compaction:
		return backends.Result{Text: "Compacted the conversation.", Usage: a.usage}, nil
	case a.message.Len() == 0:
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model's answer was empty")
	}
	return backends.Result{Text: a.message.String(), Usage: a.usage}, nil
}
