package codex

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	// longestFlush is how long Codex gets to write the last record of a turn that it has reported as over.
	longestFlush = time.Second
	// longestRecord is how long it gets to write a call that it asks about, which is denied otherwise.
	longestRecord = 10 * time.Second
	flushPoll     = 2 * time.Millisecond
)

// rollout is what the session's file, which Codex calls a rollout, gained in one turn.
type rollout struct {
	turn           string
	started, ended bool
	// damaged says that a record is torn or missing.
	damaged bool
	// next is the number that the next record must have, or 0 before the first.
	next int64
	// messages counts the assistant's messages.
	messages int
	// announced counts those of them that Codex has also sent as items.
	announced int
	// replyEnded says that the model's reply with the last call has ended, and lastUsage is what it cost.
	replyEnded bool
	lastUsage  tokens
	// lastStatus is the vendor's status for the last message, if it gave one.
	lastStatus string
	calls      []recordedCall
}

// recordedCall is a tool call as the model made it. Codex records it before running it.
type recordedCall struct {
	// kind is the record's type, such as function_call.
	kind, id, namespace, name, arguments string
	// callerID is the id, made unique among the open calls. Some providers give two calls the same one.
	callerID string
	// input is as in turn.Tool.
	input string
	// output is what the model was told, if answered. Outputs are written in order, so a call may have run without one.
	output        string
	answered, ran bool
}

// read adds the records that the file has gained.
func (r *rollout) read(journal *clihome.Journal) {
	gained, _ := journal.Gained() // A file that cannot be read leaves the turn without its end.
	r.add(gained)
}

// await reads the file until done reports true, or the time is up.
func (r *rollout) await(journal *clihome.Journal, longest time.Duration, done func() bool) {
	for deadline := time.Now().Add(longest); ; time.Sleep(flushPoll) {
		r.read(journal)
		if done() || time.Now().After(deadline) {
			return
		}
	}
}

// awaitOutput returns the output of the last call with an id. A call that a script made has no record, and gives "".
func (r *rollout) awaitOutput(journal *clihome.Journal, id string) (output string) {
	r.await(journal, longestFlush, func() bool {
		for _, call := range slices.Backward(r.calls) {
			if call.id == id {
				output = call.output
				return call.answered
			}
		}
		return true
	})
	return output
}

// openCall returns the first call with an id that has no output, or nil.
func (r *rollout) openCall(id string) *recordedCall {
	at := slices.IndexFunc(r.calls, func(call recordedCall) bool { return call.id == id && !call.answered })
	if at >= 0 {
		return &r.calls[at]
	}
	return nil
}

// whole reports whether the file has every record of the turn.
func (r *rollout) whole() bool { return r.started && r.ended && !r.damaged }

func (r *rollout) add(lines []byte) {
	for line := range bytes.Lines(lines) {
		if !gjson.ValidBytes(line) {
			r.damaged = true
			continue
		}
		record := gjson.ParseBytes(line)
		if number := record.Get("ordinal"); number.Exists() {
			skipped := r.next != 0 && number.Int() != r.next
			r.damaged = r.damaged || skipped
			r.next = number.Int() + 1
		}
		if record.Get("type").Str == "token_usage_record" {
			count := func(name string) int64 { return record.Get("payload.usage." + name + "_tokens").Int() }
			r.replyEnded = true
			r.lastUsage = tokens{
				InputTokens: count("input"), OutputTokens: count("output"),
				CachedInputTokens: count("cached_input"), CacheWriteInputTokens: count("cache_write_input"),
			}
		}
		r.addPayload(record.Get("payload"))
	}
}

func (r *rollout) addPayload(payload gjson.Result) {
	field := func(name string) string { return payload.Get(name).String() }
	switch kind := field("type"); {
	case kind == "task_started" && field("turn_id") == r.turn:
		r.started = true
	case (kind == "task_complete" || kind == "turn_aborted") && field("turn_id") == r.turn:
		r.ended = true
	case kind == "message" && field("role") == "assistant":
		r.messages++
		r.lastStatus = field("status")
	case kind == "item_completed" && field("item.type") == "AgentMessage":
		r.announced++
	case kind == "item_completed":
		if call := r.openCall(field("item.id")); call != nil {
			call.ran = true
		}
	case field("call_id") == "":
	case strings.HasSuffix(kind, "_call"):
		command := gjson.Get(field("arguments"), "cmd").Str
		r.replyEnded = false
		r.calls = append(r.calls, recordedCall{
			kind: kind, namespace: field("namespace"), arguments: field("arguments"),
			id: field("call_id"), name: cmp.Or(field("name"), strings.TrimSuffix(kind, "_call")),
			input: cmp.Or(command, field("arguments"), field("input"), field("action")),
		})
	case strings.HasSuffix(kind, "_output"):
		if call := r.openCall(field("call_id")); call != nil {
			call.output, call.answered = textOf(payload.Get("output")), true
		}
	}
}
