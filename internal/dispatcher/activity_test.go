package dispatcher

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

func TestActivityKeepsAnHourWithoutGapsWhateverTheClockDoes(t *testing.T) {
	t.Parallel()
	start := time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	at := func(minutes time.Duration) time.Time { return start.Add(minutes * time.Minute) }
	recent := newRecentActivity(start.Add(20 * time.Second))
	waiting := scheduler.OpenTurn{Header: lanes.Header{Kind: lanes.Accepted}, At: start}
	recent.observe(lanes.LogEvent{Header: lanes.Header{Kind: lanes.Started}, At: at(2)}, waiting, at(2))
	failed := lanes.LogEvent{Header: lanes.Header{Kind: lanes.Finished, State: turn.Failed}}
	recent.observe(failed, scheduler.OpenTurn{}, at(2))
	reset := lanes.LogEvent{Header: lanes.Header{Kind: lanes.Finished, Op: lanes.OpReset}}
	recent.observe(reset, waiting, at(2))

	busy := turn.Minute{At: at(2), Finished: 1, Failed: 1, Started: 1, WaitSeconds: 120}
	check.Equal(t, recent.upTo(at(3)).Minutes, []turn.Minute{{At: at(0)}, {At: at(1)}, busy, {At: at(3)}})
	check.Equal(t, recent.upTo(at(61)).Minutes[0], busy)
	for _, now := range []time.Time{at(62), at(100_000), at(-500)} {
		minutes := recent.upTo(now).Minutes
		check.Equal(t, len(minutes), minutesKept)
		check.Equal(t, minutes[minutesKept-1], turn.Minute{At: now})
	}
}
