package claimer

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/internal/wake"
)

func TestAnAttemptWaitsForPeopleOnlySoLong(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const patience = 10 * time.Minute
		q := newQuestions(t.Context())
		// Questions that are open together count once, and the work between questions does not count.
		for round, want := range []time.Duration{patience, patience, patience, 3 * time.Minute} {
			for _, id := range []string{"a", "b"} {
				if got, err := q.enter(id, wake.NewSignal(), patience); got != want || err != nil {
					t.Fatalf("in round %d a question got %s, want %s: %v", round, got, want, err)
				}
			}
			time.Sleep(min(want, 9*time.Minute))
			q.leave("a")
			q.leave("b")
			time.Sleep(time.Hour)
		}
		if _, err := q.enter("c", wake.NewSignal(), patience); err == nil || !strings.Contains(err.Error(), "30m") {
			t.Errorf("after 30 minutes, a question gave %v", err)
		}
	})
}
