package integration

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/turn"
)

// promise is a turn that Turnpike said it had accepted.
type promise struct {
	id turn.ID
	// line is the message. It starts with the conversation's name and the turn's number in it.
	line string
	// once says that the turn has side effects.
	once bool
}

// fault is something that the test did to the fleet.
type fault struct {
	what        string
	from, until time.Time
}

// logRecord is an entry of the log, read without Turnpike's own code.
type logRecord struct {
	seq  uint64
	kind string
	turn turn.Turn
	body string
}

func (w *world) readLog() map[turn.ID][]logRecord {
	w.t.Helper()
	api, err := natsjs.New(w.connect())
	must(w.t, err)
	var stream natsjs.Stream
	eventually(w.t, "the log", func() bool { stream, err = api.Stream(within(w.t), "turnpike_turns"); return err == nil })
	records := map[turn.ID][]logRecord{}
	for seq := uint64(1); seq <= stream.CachedInfo().State.LastSeq; seq++ {
		var stored *natsjs.RawStreamMsg
		eventually(w.t, fmt.Sprint("record ", seq), func() bool { stored, err = stream.GetMsg(w.t.Context(), seq); return err == nil })
		var mark struct{ Kind string }
		var entry struct{ Turn turn.Turn }
		line, rest, _ := strings.Cut(string(stored.Data), "\n")
		must(w.t, json.Unmarshal([]byte(stored.Header.Get("Turnpike-Mark")), &mark))
		must(w.t, json.Unmarshal([]byte(line), &entry))
		records[entry.Turn.ID] = append(records[entry.Turn.ID], logRecord{seq: seq, kind: mark.Kind, turn: entry.Turn, body: rest})
	}
	return records
}

// verdict is what the checker found.
type verdict struct {
	violations                   []string
	succeeded, failed, takeovers int
}

func (v *verdict) flag(format string, args ...any) {
	v.violations = append(v.violations, fmt.Sprintf(format, args...))
}

// check holds the log and the stub's own record against the promises, which are in each conversation's order.
// A fault explains a failure up to lease after its end.
func (w *world) check(promises []promise, faults []fault, lease time.Duration) (v verdict) {
	w.t.Helper()
	log := w.readLog()
	previousEnd := map[turn.ConversationID]uint64{}
	for _, promised := range promises {
		records := log[promised.id]
		results := slices.DeleteFunc(slices.Clone(records), func(record logRecord) bool { return record.kind != "finished" })
		if len(results) == 0 {
			v.flag("lost: %s", promised.line)
			continue
		}
		result := results[0]
		if len(results) > 1 || records[len(records)-1].seq != result.seq {
			v.flag("second result: %s", promised.line)
		}
		if len(records) > 1 && records[1].seq < previousEnd[promised.id.Conversation()] {
			v.flag("out of order in the log: %s", promised.line)
		}
		previousEnd[promised.id.Conversation()] = result.seq
		v.takeovers += max(len(result.turn.Attempts)-1, 0)
		struck := func(f fault) bool {
			return f.from.Before(result.turn.FinishedAt) && f.until.Add(lease).After(result.turn.StartedAt)
		}
		switch {
		case result.turn.State == turn.Succeeded && strings.HasSuffix(result.body, "\necho: "+promised.line):
			v.succeeded++
		case result.turn.State == turn.Failed && result.turn.Error.Class == turn.ClassInterrupted && slices.ContainsFunc(faults, struck):
			v.failed++
		default:
			v.flag("wrong answer or unexplained failure: %s: %s %q", promised.line, dump(result.turn), result.body)
		}
	}
	w.checkRuns(promises, &v)
	return v
}

func (w *world) checkRuns(promises []promise, v *verdict) {
	steps, err := w.stub.Steps()
	must(w.t, err)
	runs, latest := map[string]int{}, map[string]int{}
	for _, step := range steps {
		words := strings.Fields(step.Line)
		number, _ := strconv.Atoi(words[1])
		switch step.Kind {
		case "overlap":
			v.flag("overlap: %s", step.Line)
		case "start":
			if runs[step.Line]++; number < latest[words[0]] {
				v.flag("out of order at the CLI: %s", step.Line)
			}
			latest[words[0]] = number
		}
		if (step.Kind == "start" || step.Kind == "child") && w.stillRuns(step.PID) {
			v.flag("orphan: process %d of %s", step.PID, step.Line)
		}
	}
	for _, promised := range promises {
		if promised.once && runs[promised.line] > 1 {
			v.flag("ran twice despite side effects: %s", promised.line)
		}
	}
}

// stillRuns looks at the command too, since a long run uses process ids more than once.
func (w *world) stillRuns(pid int) bool {
	if !alive(pid) {
		return false
	}
	command, _ := exec.Command("ps", "-o", "args=", "-p", strconv.Itoa(pid)).Output()
	return strings.Contains(string(command), string(w.stub))
}
