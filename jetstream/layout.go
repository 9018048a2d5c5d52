package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// area is one stream or bucket. Its name is the second token of its subjects.
type area string

const (
	turnArea     area = "turn"
	laneArea     area = "lane"
	deltaArea    area = "live"
	objectArea   area = "object"
	indexArea    area = "page"
	beatArea     area = "beat"
	transferArea area = "transfer"
	hintArea     area = "hint"
	keyArea      area = "key"
	sessionArea  area = "session"
	preludeArea  area = "prelude"
)

const (
	deltaBytes  = 16 << 20
	deltaAge    = time.Hour
	hintBytes   = 32 << 20
	transferAge = 5 * time.Minute
)

func (a area) isBucket() bool { return a == sessionArea || a == preludeArea }

func (s *Store) name(area area) string {
	if area == deltaArea {
		return s.namespace + "_deltas"
	}
	return s.namespace + "_" + string(area) + "s"
}

func (s *Store) stream(area area) string {
	if area.isBucket() {
		return "KV_" + s.name(area)
	}
	return s.name(area)
}

func (s *Store) subject(area area, tail string) string {
	if area.isBucket() {
		return "$KV." + s.name(area) + "." + tail
	}
	return s.namespace + "." + string(area) + "." + tail
}

func (s *Store) tail(area area, subject string) string {
	return strings.TrimPrefix(subject, s.subject(area, ""))
}

// Layout is what the settings decide about the streams.
type Layout struct {
	// Replicas 0 means 3 on a cluster, else 1.
	Replicas  int
	Lease     time.Duration
	Retention time.Duration
	// OnlyMissing leaves the streams that exist as they are.
	OnlyMissing bool
}

// ErrNoLog means that no dispatcher has prepared the namespace.
var ErrNoLog = errors.New("the namespace has no log")

// CheckLog returns ErrNoLog if the namespace has never been prepared.
func (s *Store) CheckLog(ctx context.Context) error {
	_, err := s.info(ctx, turnArea)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return ErrNoLog
	}
	return err
}

// Retention returns how long the store keeps an idle conversation, or 0 if that was never set.
// It is kept as the age limit of the keys, which last exactly that long.
func (s *Store) Retention(ctx context.Context) (time.Duration, error) {
	keys, err := s.info(ctx, keyArea)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return keys.Config.MaxAge, nil
}

// CheckConnection returns why NATS does not answer, such as a refused login.
func (s *Store) CheckConnection() error {
	if err := s.conn.FlushTimeout(requestWait); err != nil || !s.conn.IsConnected() {
		return fmt.Errorf("NATS is unreachable: %w", cmp.Or(s.conn.LastError(), nats.ErrDisconnected))
	}
	return nil
}

// Prepare creates the streams and buckets, or brings them in line with the layout.
func (s *Store) Prepare(ctx context.Context, layout Layout) error {
	// The server's cluster is known only once it has answered.
	if err := s.CheckConnection(); err != nil {
		return err
	}
	if layout.Replicas == 0 {
		if layout.Replicas = 1; s.conn.ConnectedClusterName() != "" {
			layout.Replicas = 3
		}
	}
	hints := natsjs.StreamConfig{MaxMsgsPerSubject: 1, MaxBytes: hintBytes, MaxAge: layout.Retention}
	if layout.Replicas == 1 {
		hints.PersistMode = natsjs.AsyncPersistMode // A lost hint loses no data.
	}
	heard := &natsjs.RePublish{Source: s.subject(beatArea, ">"), Destination: s.namespace + ".heard.>"}
	streams := map[area]natsjs.StreamConfig{
		turnArea:     {Discard: natsjs.DiscardNew},
		objectArea:   {Discard: natsjs.DiscardNew},
		indexArea:    {Discard: natsjs.DiscardNew},
		laneArea:     {Retention: natsjs.WorkQueuePolicy},
		transferArea: {MaxAge: transferAge, MaxMsgsPerSubject: 1},
		hintArea:     hints,
		keyArea:      {MaxMsgsPerSubject: 1, MaxAge: layout.Retention},
		deltaArea:    {Storage: natsjs.MemoryStorage, MaxBytes: deltaBytes, MaxAge: deltaAge},
		beatArea:     {MaxMsgsPerSubject: 1, MaxAge: max(10*time.Minute, 2*layout.Lease), RePublish: heard},
		// This is what makes a stream a key-value bucket. Sessions hold no text, so they need no overwriting.
		sessionArea: {MaxMsgsPerSubject: 1, AllowRollup: true, DenyDelete: true, Discard: natsjs.DiscardNew},
	}
	// A cluster that is still forming swallows requests, so the caller's next try must come soon.
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	var group errgroup.Group
	for area, config := range streams {
		group.Go(func() error { return s.prepareStream(ctx, s.placed(area, config, layout.Replicas), layout.OnlyMissing) })
	}
	group.Go(func() error { return s.prepareStream(ctx, s.preludeBucket(layout.Replicas), layout.OnlyMissing) })
	return group.Wait()
}

// placed returns a stream's config with what all of ours have in common.
func (s *Store) placed(area area, config natsjs.StreamConfig, replicas int) natsjs.StreamConfig {
	config.Name, config.Subjects = s.stream(area), []string{s.subject(area, ">")}
	config.Replicas, config.AllowDirect = replicas, true
	return config
}

func (s *Store) prepareStream(ctx context.Context, config natsjs.StreamConfig, onlyIfMissing bool) error {
	existing, err := s.api.Stream(ctx, config.Name)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		_, err = s.api.CreateStream(ctx, config)
	} else if err == nil && !onlyIfMissing {
		// NATS refuses an update that would allow deletes again.
		config.DenyDelete = config.DenyDelete || existing.CachedInfo().Config.DenyDelete
		_, err = s.api.UpdateStream(ctx, config)
	}
	if err != nil {
		return fmt.Errorf("prepare stream %s: %w", config.Name, err)
	}
	return nil
}
