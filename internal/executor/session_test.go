package executor_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestSessionIsToldOnlyWhatItMissed(t *testing.T) {
	t.Parallel()
	c := newChat(t, "")
	c.fleet.Worker("w")
	first, _ := c.say("a", "fact-one")
	second, run := c.say("b", "fact-two")
	check.Equal(t, second.Session.Reason, turn.ReasonProviderChanged)
	c.wantTold(run, "fact-one", "fact-two")

	third, run := c.say("a", "fact-three")
	check.Equal(t, *third.Session, turn.Session{ID: first.Session.ID, Resumed: true})
	c.wantTold(run, "fact-two", "fact-three")
	check.Equal(t, strings.Contains(run.told, "fact-one"), false)
}

func TestOnlyAPortableSessionOutlivesItsHost(t *testing.T) {
	t.Parallel()
	c := newChat(t, "")
	old := c.fleet.Worker("old")
	c.say("file", "fact-one")
	copies := check.FilesWith(filepath.Join(old.DataDir, "sessions"), "fact-one")
	check.Equal(t, len(copies), 1)
	c.say("a", "fact-two")
	check.Must(t, old.Stop())
	c.fleet.Worker("new")

	moved, run := c.say("file", "fact-three")
	check.Equal(t, moved.Session.Resumed, true)
	check.Equal(t, run.restored, "\"fact-one\"\n")
	left, run := c.say("a", "fact-four")
	check.Equal(t, left.Session.Reason, turn.ReasonHostChanged)
	c.wantTold(run, "fact-one", "fact-two", "fact-three", "fact-four")
}

func TestSessionRefusedAfterActingIsReplacedByTheNextTurn(t *testing.T) {
	t.Parallel()
	for reason, refusal := range map[turn.SessionReason]backends.Error{
		turn.ReasonExpired:  {Failure: turn.Failure{Class: turn.ClassUnknown}, SessionLost: true},
		turn.ReasonRejected: {Failure: turn.Failure{Class: turn.ClassFormat}, Rejected: true},
		turn.ReasonOverflow: {Failure: turn.Failure{Class: turn.ClassContextOverflow}},
	} {
		t.Run(string(reason), func(t *testing.T) {
			t.Parallel()
			c := newChat(t, "")
			c.fleet.Worker("w")
			first, _ := c.say("a", "fact-one")
			c.refuse.Store(new(func(run testfleet.Run) *backends.Error {
				if run.Launch.Resume != nil && run.Launch.Resume.ID == first.Session.ID {
					return &refusal
				}
				return nil
			}))
			c.interrupted(request("a", "the-job"))
			c.say("b", "fact-two")

			replaced, run := c.say("a", "fact-three")
			check.Equal(t, replaced.Session.Reason, reason)
			c.wantTold(run, "fact-one", "the-job", "fact-two", "fact-three")
			next, _ := c.say("a", "fact-four")
			check.Equal(t, *next.Session, turn.Session{ID: replaced.Session.ID, Resumed: true})
		})
	}
}

func TestHistoryThatOverflowedAfterActingIsCutForTheNextTurn(t *testing.T) {
	t.Parallel()
	c := newChat(t, "")
	c.fleet.Worker("w")
	c.refuse.Store(new(func(run testfleet.Run) *backends.Error {
		if len(run.Prompt.Text) > 60_000 {
			return backends.Reported(turn.ClassContextOverflow, "too long")
		}
		return nil
	}))
	seeding := request("a", "first")
	seeding.History = []turn.Message{{Role: turn.User, Content: strings.Repeat("long ", 20_000)}}
	c.interrupted(seeding)
	c.interrupted(request("a", "second"))
	answered, _ := c.say("a", "third")
	check.Equal(t, answered.Session.Reason, turn.ReasonOverflow)
}
