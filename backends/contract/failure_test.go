package contract

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func (c *conversation) fail(text string) backends.Error {
	c.t.Helper()
	result := c.try(c.t.Context(), backends.Prompt{Text: text})
	failure := result.Classified()
	if failure == nil {
		c.t.Fatalf("%q gave %q and the error %v, want a classified failure", text, result.Text, result.Err)
	}
	if strings.Contains(failure.Message, loginKey) {
		c.t.Errorf("the failure shows the key: %v", failure)
	}
	return *failure
}

// essentialFailures are one that a CLI gives up on, one that it would retry, and one that it would compact for.
var essentialFailures = []mockapi.Failure{mockapi.Auth, mockapi.Quota, mockapi.ContextOverflow}

func TestFailuresAreClassified(t *testing.T) {
	// A failure ends its process, so the modes do not differ here.
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		for refusal, class := range map[mockapi.Failure]turn.Class{
			mockapi.Auth:            turn.ClassAuth,
			mockapi.Billing:         turn.ClassBilling,
			mockapi.RateLimit:       turn.ClassRateLimit,
			mockapi.Quota:           turn.ClassRateLimit,
			mockapi.Overloaded:      turn.ClassOverloaded,
			mockapi.ServerError:     turn.ClassServerError,
			mockapi.ModelNotFound:   turn.ClassModelNotFound,
			mockapi.ContextOverflow: turn.ClassContextOverflow,
		} {
			if h.startsSlowly && !slices.Contains(essentialFailures, refusal) {
				continue
			}
			h.mock.Forget()
			failure := h.converse(string(refusal)).fail("hello" + mockapi.Fail(refusal))
			if failure.Class != cmp.Or(h.classes[refusal], class) || failure.Killed || failure.SessionLost {
				t.Errorf("%s gave %+v", refusal, failure)
			}
			wait := time.Until(failure.RetryAt)
			if refusal == mockapi.Quota && h.knowsReset && (wait < 50*time.Minute || wait > 70*time.Minute) {
				t.Errorf("the quota resets in an hour, not at %v", failure.RetryAt)
			}
			tries := len(h.mock.Requests())
			if tries > 4 || refusal == mockapi.Quota && tries > 1 {
				t.Errorf("%s was tried %d times", refusal, tries)
			}
		}
	})
}

func TestFailedAndCancelledTurnsAreRolledBack(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.say("fact-one")
		// Half an answer is not an answer.
		c.fail("lost-by-a-cut" + mockapi.Cut)

		stopped := errors.New("the user stopped it")
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		c.onEvent = func(event turn.Event) {
			if event.Type == turn.EventDelta {
				cancel(stopped)
			}
		}
		if err := c.try(ctx, backends.Prompt{Text: "lost-by-a-cancel" + mockapi.Hang}).Err; !errors.Is(err, stopped) {
			t.Errorf("the cancelled turn gave %v", err)
		}

		after := c.say("fact-two")
		after.expectHistory(t, "fact-one", "fact-two")
		if after.request.Mentions("lost-by") || !strings.Contains(after.Text, "fact-two") ||
			after.Usage != mockapi.Usage {
			t.Errorf("the lost turns left a trace in %+v", after.Outcome)
		}
	})
}

func TestUnusableSessionIsReportedLost(t *testing.T) {
	onEachCLI(t, []mode{oneShot}, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.say("fact-one")
		good, file := c.session.Resume, c.session.Journal

		c.session.Journal = []byte("this is no session\n")
		failure := c.fail("hello")
		if !failure.SessionLost {
			t.Errorf("a foreign file gave %+v", failure)
		}
		c.session.Journal, c.session.Resume.ID, c.session.Resume.Name = file, "../../"+good.ID, "../../"+good.Name
		failure = c.fail("hello")
		if !failure.SessionLost {
			t.Errorf("a path for an id gave %+v", failure)
		}
		blank := h.mock.Find("hello")
		if len(blank) > 0 {
			t.Error("the CLI silently started a blank session")
		}
	})
}
