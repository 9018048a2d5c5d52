package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// laneNameKey is the key, in a consumer's metadata, of the lane's name. The consumer's own name may be a hash.
	laneNameKey = "turnpike.lane"
	// pauseYears stands for "until resumed".
	pauseYears = 100
)

var plainLaneName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,47}$`)

// laneToken returns a form of a lane's name that is safe as the name of its consumer and as a token of a subject. A
// name that is not plain is hashed. The hash gets the prefix "_", so that it cannot equal a plain name.
func laneToken(name string) string {
	if plainLaneName.MatchString(name) {
		return name
	}
	return "_" + turn.Hash(name)[:16]
}

// SetLanes gives each lane's consumer its width and lease, keeping its tickets and its pause.
// A lane that is no longer wanted stays, since turns may be waiting on it.
func (s *Store) SetLanes(ctx context.Context, widths map[string]int, lease time.Duration) error {
	existing, err := s.Lanes(ctx)
	if err != nil {
		return err
	}
	changes := maps.Clone(widths)
	narrowed := map[string]bool{}
	for _, lane := range existing {
		width, wanted := widths[lane.Name]
		if !wanted {
			width = lane.Width
		}
		// A paused lane delivers nothing, so it keeps its consumer, which holds the pause, until it is resumed.
		narrowed[lane.Name] = !lane.Paused && width > 0 && (lane.Width == 0 || width < lane.Width)
		if width == lane.Width && lease == lane.Lease {
			delete(changes, lane.Name)
		} else {
			changes[lane.Name] = width
		}
	}
	var group errgroup.Group
	for name, width := range changes {
		group.Go(func() error {
			if narrowed[name] {
				return s.restartLane(ctx, name, width, lease)
			}
			return s.setLane(ctx, name, width, lease)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(changes) > 0 {
		s.Notify(lanes.Broadcast{})
	}
	// All else about the lanes is set again at each start, so it may be lost.
	if anyPaused(existing) {
		return s.syncLanes(ctx)
	}
	return nil
}

func anyPaused(all []lanes.Lane) bool {
	return slices.ContainsFunc(all, func(lane lanes.Lane) bool { return lane.Paused })
}

func (s *Store) setLane(ctx context.Context, name string, width int, lease time.Duration) error {
	_, err := s.api.CreateOrUpdateConsumer(ctx, s.stream(laneArea), natsjs.ConsumerConfig{
		Durable: laneToken(name), FilterSubject: s.subject(laneArea, laneToken(name)+".*"),
		Metadata: map[string]string{laneNameKey: name}, AckPolicy: natsjs.AckExplicitPolicy, AckWait: lease,
		MaxDeliver: -1, MaxAckPending: cmp.Or(width, -1), MaxWaiting: 10_000,
	})
	if err != nil {
		return fmt.Errorf("prepare the lane of %s: %w", name, err)
	}
	return nil
}

// restartLane replaces a lane's consumer, which takes back the tickets that are out. A consumer applies its width only
// to first deliveries, so one that was merely narrowed would deliver all of those again at once. The tickets stay in
// the stream, in order. One whose turn still runs takes up its place in the new width until that turn ends.
func (s *Store) restartLane(ctx context.Context, name string, width int, lease time.Duration) error {
	err := s.api.DeleteConsumer(ctx, s.stream(laneArea), laneToken(name))
	if err != nil && !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return fmt.Errorf("narrow the lane of %s: %w", name, err)
	}
	return s.setLane(ctx, name, width, lease)
}

// Lanes reads the lanes, sorted by name. A lane whose consumer is electing a leader is returned as it was last seen.
// The call also refreshes what the store knows about whether its streams are replicated.
func (s *Store) Lanes(ctx context.Context) ([]lanes.Lane, error) {
	stream, err := s.open(ctx, laneArea)
	if err != nil {
		return nil, err
	}
	s.unreplicated.Store(stream.CachedInfo().Config.Replicas == 1)
	ctx, cancel := context.WithTimeout(ctx, 3*requestWait)
	defer cancel()
	listing := stream.ListConsumers(ctx)
	seen := map[string]lanes.Lane{}
	for info := range listing.Info() {
		if name := info.Config.Metadata[laneNameKey]; name != "" {
			paused := info.Config.PauseUntil != nil && info.Config.PauseUntil.After(time.Now())
			width := max(info.Config.MaxAckPending, 0)
			seen[name] = lanes.Lane{Name: name, Width: width, Lease: info.Config.AckWait, Paused: paused}
		}
	}
	s.health.note("list the lanes", listing.Err())
	if err := listing.Err(); err != nil {
		return nil, fmt.Errorf("list the lanes: %w", err)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.Copy(s.knownLanes, seen)
	byName := func(a, b lanes.Lane) int { return cmp.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(s.knownLanes), byName), nil
}

// Lane returns a lane as Lanes last saw it, or the zero lane.
func (s *Store) Lane(name string) lanes.Lane {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.knownLanes[name]
}

// SetPaused stops or restarts the deliveries of a lane.
func (s *Store) SetPaused(ctx context.Context, name string, paused bool) (err error) {
	if paused {
		err = s.pause(ctx, name)
	} else {
		err = s.resume(ctx, name)
	}
	if err == nil {
		err = s.syncLanes(ctx)
	}
	if err != nil && !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return fmt.Errorf("pause or resume %s: %w", name, err)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if lane, known := s.knownLanes[name]; known {
		lane.Paused = paused
		s.knownLanes[name] = lane
	}
	return nil
}

// resume ends a lane's pause. It restarts a lane that was narrowed meanwhile and has too many tickets out.
func (s *Store) resume(ctx context.Context, name string) error {
	consumer, err := s.api.Consumer(ctx, s.stream(laneArea), laneToken(name))
	if known := s.Lane(name); errors.Is(err, natsjs.ErrConsumerNotFound) && known.Name != "" {
		return s.setLane(ctx, name, known.Width, known.Lease) // An earlier try got halfway through the restart.
	} else if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	if width := info.Config.MaxAckPending; width > 0 && info.NumAckPending > width {
		return s.restartLane(ctx, name, width, info.Config.AckWait)
	}
	_, err = s.api.ResumeConsumer(ctx, s.stream(laneArea), laneToken(name))
	return err
}

// pause pauses a lane, and first creates it if no dispatcher has yet. The width and lease that it then gives the lane
// are placeholders, which the next dispatcher that runs turns replaces.
func (s *Store) pause(ctx context.Context, name string) error {
	_, err := s.api.Consumer(ctx, s.stream(laneArea), laneToken(name))
	if errors.Is(err, natsjs.ErrConsumerNotFound) {
		err = s.setLane(ctx, name, 1, time.Minute)
		if err == nil {
			_, err = s.Lanes(ctx) // This adds the new lane to knownLanes.
		}
	}
	if err == nil {
		until := time.Now().AddDate(pauseYears, 0, 0)
		_, err = s.api.PauseConsumer(ctx, s.stream(laneArea), laneToken(name), until)
	}
	return err
}
