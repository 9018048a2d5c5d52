package jetstream

import (
	"context"
	"errors"
	"fmt"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// errMemoryStream marks an error as that of a stream in memory. A cluster's refusal does not say what it lacks.
var errMemoryStream = errors.New("in memory")

// Prepare creates the streams and buckets, or brings them in line with the layout. Its errors go to Diagnose.
func (s *Store) Prepare(ctx context.Context, layout Layout) error {
	return s.withReplicas(layout, func(layout Layout) error {
		allowed, err := s.allowance(ctx, layout)
		if err != nil {
			return err
		}
		if allowed.budget > 0 {
			if allowed.budget, err = s.availableBudget(ctx, layout.Replicas, allowed); err != nil {
				return err
			}
		}
		return s.prepareStreams(ctx, layout, allowed)
	})
}

// CheckLayout tells what Prepare would meet, and leaves the store as it is. Only a try shows whether the servers have
// the memory and the nodes, so it makes a stream for a moment. Its errors go to Diagnose.
func (s *Store) CheckLayout(ctx context.Context, layout Layout) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	return s.withReplicas(layout, func(layout Layout) error {
		allowed, err := s.allowance(ctx, layout)
		if err != nil {
			return err
		}
		trial := s.streamConfigs(layout, allowed)[deltaArea]
		existing, err := s.info(ctx, deltaArea)
		if err == nil && existing.Config.Replicas >= layout.Replicas {
			return nil
		} else if err == nil {
			trial.MaxBytes = 1 // The real stream has its memory already.
		}
		return s.tryStream(ctx, trial)
	})
}

// tryStream makes a stream and deletes it again. The name is fixed, so that the next try removes what a crash left.
func (s *Store) tryStream(ctx context.Context, config natsjs.StreamConfig) error {
	config.Name = s.namespace + "_" + probeName
	config.Subjects = nil
	remove := func(ctx context.Context) error {
		if err := s.api.DeleteStream(ctx, config.Name); !errors.Is(err, natsjs.ErrStreamNotFound) {
			return err
		}
		return nil
	}
	if err := remove(ctx); err != nil {
		return err
	}
	if err := s.prepareStream(ctx, config, true); err != nil {
		return err
	}
	return remove(context.WithoutCancel(ctx))
}

// withReplicas calls try with a layout whose number of replicas is settled.
func (s *Store) withReplicas(layout Layout, try func(Layout) error) error {
	// Whether the server is part of a cluster is known only once it has answered.
	if err := s.CheckConnection(); err != nil {
		return err
	}
	if layout.Replicas == 0 && !s.isStandalone() {
		layout.Replicas = 3
		// A single leaf node has a cluster's name too, and only its refusal tells it apart.
		if err := try(layout); codeOf(err) != codeNotClustered {
			return err
		}
		layout.Replicas = 1
	}
	layout.Replicas = max(layout.Replicas, 1)
	return try(layout)
}

// isStandalone reports whether the server is neither part of a cluster nor a leaf node.
func (s *Store) isStandalone() bool { return s.conn.ConnectedClusterName() == "" }

func (s *Store) prepareStreams(ctx context.Context, layout Layout, allowed allowance) error {
	// A cluster that is still forming drops requests without an answer. Give up soon, so that the caller tries again.
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	streams := s.streamConfigs(layout, allowed)
	streams[countArea] = s.countStream(layout.Replicas, allowed)
	// This stream is the likeliest to be refused, and then nothing else should have been changed.
	if err := s.prepareStream(ctx, streams[deltaArea], layout.OnlyMissing); err != nil {
		return err
	}
	delete(streams, deltaArea)
	var group errgroup.Group
	for _, config := range streams {
		group.Go(func() error { return s.prepareStream(ctx, config, layout.OnlyMissing) })
	}
	if err := group.Wait(); err != nil || !layout.UnsyncedLanes || layout.OnlyMissing {
		return err
	}
	return s.unsyncLanes(ctx, streams[laneArea])
}

func (s *Store) prepareStream(ctx context.Context, config natsjs.StreamConfig, onlyIfMissing bool) error {
	existing, err := s.api.Stream(ctx, config.Name)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		_, err = s.api.CreateStream(ctx, config)
	} else if err == nil && !onlyIfMissing {
		err = s.updateStream(ctx, existing.CachedInfo(), config)
	}
	switch {
	case err == nil:
		return nil
	case config.Storage == natsjs.MemoryStorage:
		return fmt.Errorf("prepare stream %s %w: %w", config.Name, errMemoryStream, err)
	default:
		return fmt.Errorf("prepare stream %s: %w", config.Name, err)
	}
}

func (s *Store) updateStream(ctx context.Context, existing *natsjs.StreamInfo, config natsjs.StreamConfig) error {
	if existing.Config.PersistMode == natsjs.AsyncPersistMode && config.Replicas > 1 {
		// NATS neither replicates such a stream nor changes its mode. It holds only records that may be lost.
		return s.replaceStream(ctx, config)
	}
	dropsSync := config.PersistMode == natsjs.AsyncPersistMode && existing.Config.PersistMode != config.PersistMode
	if dropsSync && config.Name == s.stream(transferArea) && existing.State.Msgs == 0 {
		return s.replaceStream(ctx, config)
	}
	config.PersistMode = existing.Config.PersistMode
	// NATS refuses an update that would allow deletes again.
	config.DenyDelete = config.DenyDelete || existing.Config.DenyDelete
	if config.MaxBytes > 0 && config.Discard == natsjs.DiscardNew {
		// NATS drops the oldest records of a stream that is made smaller than its contents, and accepted turns need
		// room. So a stream keeps twice what it holds, or else the size that it has.
		floor := 2 * int64(existing.State.Bytes)
		if existing.Config.MaxBytes > 0 {
			floor = min(floor, existing.Config.MaxBytes)
		}
		config.MaxBytes = max(config.MaxBytes, floor)
	}
	_, err := s.api.UpdateStream(ctx, config)
	return err
}

// replaceStream deletes a stream, with its records and consumers, and makes it anew.
func (s *Store) replaceStream(ctx context.Context, config natsjs.StreamConfig) error {
	if err := s.api.DeleteStream(ctx, config.Name); err != nil {
		return err
	}
	_, err := s.api.CreateStream(ctx, config)
	return err
}
