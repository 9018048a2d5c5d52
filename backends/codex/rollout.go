package codex

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	// longestFlush is how long Codex gets to write the last record of a turn that it has reported as over.
	longestFlush = time.Second
	flushPoll    = 5 * time.Millisecond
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
	// lastStatus is the vendor's status for the last message, if it gave one.
	lastStatus string
	calls      []recordedCall
}

// recordedCall is a tool call as the model made it. Codex records it before running it.
type recordedCall struct {
	id, name, input string
	// output is what the model was told, if answered.
	output   string
	answered bool
}

// readRollout reads a turn's records. If the turn is over, it waits for the last of them.
func readRollout(journal *clihome.Journal, turn string, over bool) rollout {
	record := rollout{turn: turn}
	for deadline := time.Now().Add(longestFlush); ; time.Sleep(flushPoll) {
		gained, _ := journal.Gained() // A file that cannot be read leaves the turn without its end.
		record.add(gained)
		if record.ended || !over || time.Now().After(deadline) {
			return record
		}
	}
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
	case field("call_id") == "":
	case strings.HasSuffix(kind, "_call"):
		command := gjson.Get(field("arguments"), "cmd").Str
		r.calls = append(r.calls, recordedCall{
			id: field("call_id"), name: cmp.Or(field("name"), strings.TrimSuffix(kind, "_call")),
			input: cmp.Or(command, field("arguments"), field("input"), field("action")),
		})
	case strings.HasSuffix(kind, "_output"):
		id := field("call_id")
		for i := len(r.calls) - 1; i >= 0; i-- {
			if r.calls[i].id == id {
				r.calls[i].output = field("output")
				r.calls[i].answered = true
				break
			}
		}
	}
}
