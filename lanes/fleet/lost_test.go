package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestOnlyWorkersThatDiedLatelyAndStayAwayAreLost(t *testing.T) {
	t.Parallel()
	view := NewView()
	hear := func(name string, age time.Duration, gone, draining bool) {
		member := turn.Member{ID: fmt.Sprint(name, age), Name: name, Draining: draining}
		view.Hear(Heartbeat{Member: member, Worker: true, Lease: time.Minute, Gone: gone}, age)
	}
	hear("running", 0, false, false)
	hear("killed", time.Second, true, false)
	hear("silent", 30*time.Minute, false, false)
	hear("silent while draining", 40*time.Minute, false, true)
	hear("stopped", time.Second, true, true)
	hear("long gone", 2*time.Hour, false, false)
	hear("restarted", 0, false, false)
	hear("restarted", 5*time.Minute, true, false)
	view.confirmConnected(time.Minute)

	var got []string
	for _, lost := range view.Lost() {
		got = append(got, fmt.Sprint(lost.Name, " ", lost.Killed))
	}
	check.Equal(t, got, []string{"killed true", "silent false", "silent while draining false"})
}
