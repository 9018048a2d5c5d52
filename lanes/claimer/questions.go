package claimer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
)

// fullWaits is how long an attempt may wait for people in all, as a multiple of the time that one question gets. Its
// timeout stands still meanwhile, so without this bound it could keep a serial lane or a workspace for ever.
const fullWaits = 3

var errNobodyThere = errors.New("an earlier question of this turn got no answer, so no more are asked")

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
	// waited is for how long any question has been open, up to countedAt.
	waited    time.Duration
	countedAt time.Time
	// silent says that a question has had its time and got no answer.
	silent bool
}

func newQuestions(ticket context.Context) *questions {
	q := &questions{room: semaphore.NewWeighted(lanes.MaxOpenQuestionBytes), open: map[string]wake.Signal{}}
	q.ctx, q.stop = context.WithCancel(ticket)
	return q
}

// enter registers a question, and returns how much of patience it may wait. Unless there is an error, the asker then
// calls leave.
func (q *questions) enter(id string, answered wake.Signal, patience time.Duration) (time.Duration, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.countWait()
	total := max(patience, fullWaits*patience) // The product may overflow.
	switch {
	case q.ctx.Err() != nil:
		return 0, errAttemptOver
	case q.waited >= total:
		return 0, fmt.Errorf("this turn has waited %s for approvals, which is the limit", total)
	case q.silent:
		return 0, errNobodyThere
	}
	q.open[id] = answered
	q.askers.Add(1)
	return min(patience, total-q.waited), nil
}

func (q *questions) leave(id string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.countWait()
	delete(q.open, id)
	q.askers.Done()
}

// countWait brings waited up to date. The caller holds the mutex.
func (q *questions) countWait() {
	now := time.Now()
	if len(q.open) > 0 {
		q.waited += now.Sub(q.countedAt)
	}
	q.countedAt = now
}

func (q *questions) noteSilence() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.silent = true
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
