package claimer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	approvalIDLength = 10
	// maxOpenQuestions is how many of an attempt's questions are pending at once. More wait for their turn.
	maxOpenQuestions = 8
	// answerPoll is how often the log is read, in case the dispatcher's notice of an answer was lost.
	answerPoll = time.Second
)

var (
	errAttemptOver = errors.New("the attempt ended first")
	errWithdrawn   = errors.New("the CLI withdrew the call")
	errTooLong     = fmt.Errorf("it is too long to show whole, at over %d KiB; split it into smaller calls",
		lanes.MaxQuestionBytes>>10)
)

// questions are those that one ticket's attempt has put to a person.
type questions struct {
	// ctx ends when the attempt is stopped or is about to be committed.
	ctx  context.Context
	stop context.CancelFunc
	// room bounds the size of the open questions, and so that of the turn's entries.
	room   *semaphore.Weighted
	askers sync.WaitGroup

	mutex sync.Mutex
	// open has, by approval id, the signal that makes a question's asker read the log.
	open map[string]wake.Signal
}

func newQuestions(ticket context.Context) *questions {
	q := &questions{room: semaphore.NewWeighted(lanes.MaxOpenQuestionBytes), open: map[string]wake.Signal{}}
	q.ctx, q.stop = context.WithCancel(ticket)
	return q
}

// enter registers a question, unless the attempt is over. The asker then calls leave.
func (q *questions) enter(id string, answered wake.Signal) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.ctx.Err() != nil {
		return false
	}
	q.open[id] = answered
	q.askers.Add(1)
	return true
}

func (q *questions) leave(id string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	delete(q.open, id)
	q.askers.Done()
}

func (q *questions) openIDs() []string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return slices.Collect(maps.Keys(q.open))
}

func (q *questions) lookForAnswers() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, answered := range q.open {
		answered.Raise()
	}
}

// end returns once no question writes to the log or emits an event any more.
func (q *questions) end() {
	q.mutex.Lock()
	q.stop()
	q.mutex.Unlock()
	q.askers.Wait()
}

// Ask puts a tool call to a person, through the log, and returns the approval in its final state. The question expires
// after patience, when ctx ends, and when the worker begins to drain. An error says why the call was not put to anyone,
// or why its answer does not count. Ask may be called concurrently.
func (c *Claim) Ask(ctx context.Context, tool, input string, patience time.Duration) (turn.Approval, error) {
	size := lanes.QuestionBytes(tool, input)
	if size > lanes.MaxQuestionBytes {
		return turn.Approval{}, errTooLong
	}
	questions := c.ticket.questions
	weight := int64(max(size, lanes.MaxOpenQuestionBytes/maxOpenQuestions))
	if questions.room.Acquire(ctx, weight) != nil {
		return turn.Approval{}, errWithdrawn
	}
	defer questions.room.Release(weight)
	if c.claimer.taking.Err() != nil {
		return turn.Approval{}, errDrained
	}
	// The id is random, so that an answer which comes late cannot fit another question, even after a restore.
	id, answered := strings.ToLower(rand.Text()[:approvalIDLength]), wake.NewSignal()
	if !questions.enter(id, answered) {
		return turn.Approval{}, errAttemptOver
	}
	defer questions.leave(id)

	question, err := c.updateApproval(id, func(last lanes.Entry) (lanes.Entry, bool) {
		_, written := last.Turn.Approval(id)
		now := c.Now()
		asked := turn.Approval{ID: id, Tool: tool, Input: input, AskedAt: now, ExpiresAt: now.Add(patience)}
		return last.Ask(asked, questions.openIDs()), !written
	})
	if err != nil {
		return question, err
	}
	c.Emit(turn.Event{Type: turn.EventApproval, Approval: &question})
	if question.State != turn.ApprovalPending {
		return question, nil
	}
	settled, err := c.awaitAnswer(ctx, id, answered, patience)
	if err == nil {
		c.Emit(turn.Event{Type: turn.EventApproval, Approval: &settled})
	}
	return settled, err
}

// awaitAnswer reads the log until a question is settled, and expires it when there is reason to.
func (c *Claim) awaitAnswer(
	ctx context.Context, id string, answered wake.Signal, patience time.Duration,
) (turn.Approval, error) {
	deadline := time.After(patience)
	for {
		var expiry error
		select {
		case <-answered:
		case <-time.After(answerPoll):
		case <-deadline:
			expiry = fmt.Errorf("nobody answered within %s", patience)
		case <-c.claimer.taking.Done():
			expiry = errDrained
		case <-ctx.Done():
			expiry = errWithdrawn
		case <-c.ticket.questions.ctx.Done():
			return turn.Approval{}, errAttemptOver
		}
		approval, err := c.updateApproval(id, func(last lanes.Entry) (lanes.Entry, bool) {
			if expiry == nil {
				return last, false
			}
			return last.Settle(id, turn.ApprovalExpired, "", expiry.Error())
		})
		if err != nil || approval.State != turn.ApprovalPending {
			return approval, err
		}
	}
}

// updateApproval applies a change to the turn's last entry, and returns an approval as it then stands. It fails unless
// the attempt may still act: it holds the turn and its lease, and has not been asked to stop.
func (c *Claim) updateApproval(id string, change func(lanes.Entry) (lanes.Entry, bool)) (turn.Approval, error) {
	ctx, store := c.ticket.questions.ctx, c.claimer.store
	mayAct := func(last lanes.Entry) bool { return c.holds(last) && !last.Cancel }
	last, err := c.readLast(ctx)
	if err == nil {
		last, err = lanes.Update(ctx, store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
			next, wanted := change(last)
			return next, nil, wanted && mayAct(last)
		})
	}
	if err == nil && !mayAct(last) {
		// The log may tell of this before the dispatcher does, and a mere denial would let the model go on.
		c.ticket.cancel(errCancelled)
	}
	approval, found := last.Turn.Approval(id)
	if err != nil || !found || !mayAct(last) || ctx.Err() != nil || c.claimer.lease.hasEnded(c.term) {
		return turn.Approval{}, errAttemptOver
	}
	return approval, nil
}
