package dispatcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

const minutesKept = 60

// Activity returns the fleet's throughput, waits and failures, minute by minute.
func (s *Service) Activity(ctx context.Context, account string) (turn.Activity, error) {
	if err := operatorOnly(account, "see the fleet"); err != nil {
		return turn.Activity{}, err
	}
	if err := s.sync(ctx); err != nil {
		return turn.Activity{}, err
	}
	return s.metrics.recent.upTo(time.Now()), nil
}

// recentActivity counts the log's events by the minute in which they were read. It is safe for concurrent use.
type recentActivity struct {
	mutex   sync.Mutex
	minutes []turn.Minute
}

func newRecentActivity(start time.Time) *recentActivity {
	return &recentActivity{minutes: []turn.Minute{{At: start.UTC().Truncate(time.Minute)}}}
}

// observe counts one event of the log. before is its turn as it was until then.
func (r *recentActivity) observe(event lanes.LogEvent, before scheduler.OpenTurn, now time.Time) {
	if event.Op != "" {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	minute := r.advance(now)
	switch {
	case event.Kind == lanes.Started && before.Waiting():
		minute.Started++
		minute.WaitSeconds += max(event.At.Sub(before.At).Seconds(), 0)
	case event.Kind == lanes.Finished:
		minute.Finished++
		if event.State == turn.Failed {
			minute.Failed++
		}
	}
}

func (r *recentActivity) upTo(now time.Time) turn.Activity {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.advance(now)
	return turn.Activity{Minutes: slices.Clone(r.minutes)}
}

// advance makes the present minute the last one, and returns it.
func (r *recentActivity) advance(now time.Time) *turn.Minute {
	present := now.UTC().Truncate(time.Minute)
	if !r.minutes[len(r.minutes)-1].At.Equal(present) {
		oldest := present.Add(-(minutesKept - 1) * time.Minute)
		// Minutes lie in the future after the clock has been set back.
		r.minutes = slices.DeleteFunc(r.minutes, func(minute turn.Minute) bool {
			return minute.At.Before(oldest) || minute.At.After(present)
		})
		if len(r.minutes) == 0 {
			r.minutes = append(r.minutes, turn.Minute{At: oldest})
		}
		for last := r.minutes[len(r.minutes)-1].At; last.Before(present); {
			last = last.Add(time.Minute)
			r.minutes = append(r.minutes, turn.Minute{At: last})
		}
	}
	return &r.minutes[len(r.minutes)-1]
}
