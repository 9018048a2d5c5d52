package integration

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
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

// turnLog has the records of each turn, in order.
type turnLog map[turn.ID][]logRecord

func (w *world) readLog() turnLog {
	w.t.Helper()
	api := w.streams.JetStream()
	var err error
	var stream natsjs.Stream
	check.Eventually(w.t, "the log", func() bool {
		stream, err = api.Stream(check.Context(w.t), "turnpike_turns")
		return err == nil
	})
	records := turnLog{}
	for seq := uint64(1); seq <= stream.CachedInfo().State.LastSeq; seq++ {
		var stored *natsjs.RawStreamMsg
		check.Eventually(w.t, fmt.Sprint("record ", seq), func() bool {
			stored, err = stream.GetMsg(w.t.Context(), seq, natsjs.WithGetMsgSubject("turnpike.turn.>"))
			return err == nil
		})
		seq = stored.Sequence // Forgets leave gaps.
		var header struct{ Kind string }
		var entry struct{ Turn turn.Turn }
		line, rest, _ := strings.Cut(string(stored.Data), "\n")
		check.Must(w.t, json.Unmarshal([]byte(stored.Header.Get("Turnpike-Mark")), &header))
		check.Must(w.t, json.Unmarshal([]byte(line), &entry))
		record := logRecord{seq: seq, kind: header.Kind, turn: entry.Turn, body: rest}
		records[entry.Turn.ID] = append(records[entry.Turn.ID], record)
	}
	return records
}

// findings holds what the checker found.
type findings struct {
	violations                   []string
	succeeded, failed, takeovers int
}

func (found *findings) violation(format string, args ...any) {
	found.violations = append(found.violations, fmt.Sprintf(format, args...))
}

// audit checks the log and the stub's own record against the accepted turns, which are given in each conversation's
// order. An interrupted turn is no violation if it ran during a fault, or within one lease after it.
func (w *world) audit(log turnLog, promises []promise, faults []fault, lease time.Duration) (found findings) {
	w.t.Helper()
	previousEnd := map[turn.ConversationID]uint64{}
	for _, promised := range promises {
		records := log[promised.id]
		results := slices.DeleteFunc(slices.Clone(records), func(record logRecord) bool {
			return record.kind != "finished"
		})
		if len(results) == 0 {
			found.violation("lost: %s", promised.line)
			continue
		}
		result := results[0]
		if len(results) > 1 || records[len(records)-1].seq != result.seq {
			found.violation("second result: %s", promised.line)
		}
		if len(records) > 1 && records[1].seq < previousEnd[promised.id.Conversation()] {
			found.violation("out of order in the log: %s", promised.line)
		}
		previousEnd[promised.id.Conversation()] = result.seq
		found.takeovers += max(len(result.turn.Attempts)-1, 0)
		struck := func(f fault) bool {
			return f.from.Before(result.turn.FinishedAt) && f.until.Add(lease).After(result.turn.StartedAt)
		}
		answered := result.turn.State == turn.Succeeded && strings.HasSuffix(result.body, "\necho: "+promised.line)
		interrupted := result.turn.State == turn.Failed && result.turn.Error.Class == turn.ClassInterrupted
		switch {
		case answered:
			found.succeeded++
		case interrupted && slices.ContainsFunc(faults, struck):
			found.failed++
		default:
			found.violation("wrong answer or unexplained failure: %s: %s %q",
				promised.line, check.Dump(result.turn), result.body)
		}
	}
	w.checkRuns(promises, &found)
	return found
}

// auditBackup restores a backup that was taken under load into a new world, and runs that until no turn is open.
// Up to the backup's end its log must be the old one, and after that no turn with side effects may run.
func (w *world) auditBackup(file string, oldLog turnLog, promises []promise, found *findings) {
	w.t.Helper()
	fresh := newWorld(w.t)
	addChaosConfig(fresh.config)
	report := fresh.restore(nil, file)
	w.t.Logf("the backup had %d finished turns; %d went on and %d were interrupted",
		report.Finished, report.Waiting, report.Interrupted)
	if report.Finished == 0 || report.Waiting == 0 {
		found.violation("the backup was not taken under load: %s", check.Dump(report))
	}
	fresh.serve("TURNPIKE_WORKER_SLOTS=32")
	api := fresh.asOperator()
	check.Eventually(w.t, "the restored turns to finish", func() bool {
		count := func(state turn.State) int {
			return len(api.Previews(turn.Query{Account: turn.EveryAccount, State: state}))
		}
		return count(turn.Queued)+count(turn.Running) == 0
	})
	newLog := fresh.readLog()
	// end is the last sequence at which both logs have the same entry.
	var end uint64
	for _, promised := range promises {
		for _, record := range commonStart(oldLog[promised.id], newLog[promised.id]) {
			end = max(end, record.seq)
		}
	}
	ran := routesRunBy(end, oldLog)
	for _, promised := range promises {
		old, restored := oldLog[promised.id], newLog[promised.id]
		common := len(commonStart(old, restored))
		if common < len(old) && old[common].seq <= end {
			found.violation("missing or changed after the restore: %s", promised.line)
		}
		if common == len(restored) && (common == 0 || restored[common-1].kind == "finished") {
			continue
		}
		result := api.Wait(promised.id)
		interrupted := result.Error != nil && result.Error.Class == turn.ClassInterrupted
		switch {
		case promised.once && !interrupted:
			found.violation("not interrupted by the restore: %s", promised.line)
		case promised.once && len(fresh.stub.Steps("start", promised.line)) > 0:
			found.violation("ran again after the restore despite side effects: %s", promised.line)
		case interrupted && !ran[route{result.Account, result.Model}]:
			// The reloads made the old config another, so only an earlier attempt shows a restore what is harmless.
		case !promised.once && result.Text != "echo: "+promised.line:
			found.violation("no answer after the restore: %s: %s", promised.line, check.Dump(result))
		}
	}
	fresh.checkRuns(promises, found)
}

type route struct{ account, model string }

// routesRunBy returns the routes on which the log has an attempt, up to a sequence.
func routesRunBy(end uint64, log turnLog) map[route]bool {
	ran := map[route]bool{}
	for _, records := range log {
		for _, record := range records {
			if record.kind == "started" && record.seq <= end {
				ran[route{record.turn.Account, record.turn.Model}] = true
			}
		}
	}
	return ran
}

// commonStart returns the records with which two histories of a turn both begin.
func commonStart(a, b []logRecord) []logRecord {
	count := 0
	for count < min(len(a), len(b)) && reflect.DeepEqual(a[count], b[count]) {
		count++
	}
	return a[:count]
}

func (w *world) checkRuns(promises []promise, found *findings) {
	steps, err := w.stub.Folder.Steps()
	check.Must(w.t, err)
	runs, latest := map[string]int{}, map[string]int{}
	for _, step := range steps {
		words := strings.Fields(step.Line)
		switch {
		case step.Kind == "overlap":
			found.violation("overlap: %s", step.Line)
		case step.Kind == "start" && len(words) > 1: // A worker may be killed before it has sent the prompt.
			number, _ := strconv.Atoi(words[1])
			runs[step.Line]++
			if number < latest[words[0]] {
				found.violation("out of order at the CLI: %s", step.Line)
			}
			latest[words[0]] = number
		}
		if (step.Kind == "start" || step.Kind == "child") && w.stillRuns(step.PID) {
			found.violation("orphan: process %d of %s", step.PID, step.Line)
		}
	}
	for _, promised := range promises {
		if promised.once && runs[promised.line] > 1 {
			found.violation("ran twice despite side effects: %s", promised.line)
		}
	}
}

// stillRuns looks at the command too, since a long run uses process ids more than once.
func (w *world) stillRuns(pid int) bool {
	if !alive(pid) {
		return false
	}
	command, _ := exec.Command("ps", "-o", "args=", "-p", strconv.Itoa(pid)).Output()
	return strings.Contains(string(command), string(w.stub.Folder))
}
