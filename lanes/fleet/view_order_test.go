package fleet

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestAHeartbeatThatWasOvertakenIsIgnoredButALeaveIsNot(t *testing.T) {
	t.Parallel()
	view := NewView()
	numbered := func(number uint64) Heartbeat {
		return Heartbeat{Member: turn.Member{ID: "w"}, Worker: true, Lease: time.Hour, Number: number}
	}
	view.Hear(numbered(2), 0)
	view.Hear(numbered(1), 0)
	check.Equal(t, view.Alive(), []Heartbeat{numbered(2)})

	left := numbered(0)
	left.Gone = true
	view.Hear(left, 0)
	check.Equal(t, view.Gone("w"), true)
}
