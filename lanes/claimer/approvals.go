package claimer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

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

// Ask puts a tool call to a person, through the log, and returns the approval in its final state. The question expires
// after patience, when ctx ends, and when the worker begins to drain. It gets less time, or none, if the attempt has
// waited long for earlier ones. An error says why the call was not put to anyone, or why its answer does not count.
// Ask may be called concurrently.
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
	patience, err := questions.enter(id, answered, patience)
	if err != nil {
		return turn.Approval{}, err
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
		silent := false
		select {
		case <-answered:
		case <-time.After(answerPoll):
		case <-deadline:
			expiry, silent = fmt.Errorf("nobody answered within %s", patience.Round(time.Millisecond)), true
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
		if silent && approval.State == turn.ApprovalExpired {
			c.ticket.questions.noteSilence()
		}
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
