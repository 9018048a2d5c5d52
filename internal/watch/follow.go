package watch

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// keepAliveEvery is well below the minute of silence after which proxies commonly hang up.
const keepAliveEvery = 10 * time.Second

// Follow relays a turn to a connection that must not fall silent. It hands each event to take, calls keepAlive at
// intervals, and returns the finished turn. It stops at the first error of either function.
func Follow(
	ctx context.Context, watcher *Watcher, take func(turn.Event) error, keepAlive func() error,
) (turn.Turn, error) {
	for {
		finished, err := followOneInterval(ctx, watcher, take)
		if !errors.Is(err, errIntervalOver) {
			return finished, err
		}
		if err := keepAlive(); err != nil {
			return turn.Turn{}, err
		}
	}
}

var errIntervalOver = errors.New("it is time for a keep-alive")

func followOneInterval(ctx context.Context, watcher *Watcher, take func(turn.Event) error) (turn.Turn, error) {
	interval, stop := context.WithTimeout(ctx, keepAliveEvery)
	defer stop()
	for {
		event, err := watcher.Next(interval)
		if err != nil && interval.Err() != nil && ctx.Err() == nil {
			return turn.Turn{}, errIntervalOver
		}
		if err != nil {
			return turn.Turn{}, err
		}
		if err := take(event); err != nil {
			return turn.Turn{}, err
		}
		if event.Type == turn.EventDone {
			return *event.Turn, nil
		}
	}
}
