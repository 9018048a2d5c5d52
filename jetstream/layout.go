package jetstream

import (
	"cmp"
	"context"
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
}

// Prepare creates the streams and buckets, or brings them in line with the layout.
func (s *Store) Prepare(ctx context.Context, layout Layout) error {
	// The server's cluster is known only once it has answered.
	if err := s.conn.FlushTimeout(requestWait); err != nil || !s.conn.IsConnected() {
		return fmt.Errorf("NATS is unreachable: %w", cmp.Or(s.conn.LastError(), nats.ErrDisconnected))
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
	}
	// A cluster that is still forming swallows requests, so the caller's next try must come soon.
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	var group errgroup.Group
	for area, config := range streams {
		config.Name, config.Subjects, config.Replicas, config.AllowDirect = s.stream(area), []string{s.subject(area, ">")}, layout.Replicas, true
		group.Go(func() error {
			if _, err := s.api.CreateOrUpdateStream(ctx, config); err != nil {
				return fmt.Errorf("prepare stream %s: %w", config.Name, err)
			}
			return nil
		})
	}
	for area, age := range map[area]time.Duration{sessionArea: 0, preludeArea: layout.Retention} {
		group.Go(func() error {
			if _, err := s.api.CreateOrUpdateKeyValue(ctx, natsjs.KeyValueConfig{Bucket: s.name(area), Replicas: layout.Replicas, TTL: age}); err != nil {
				return fmt.Errorf("prepare bucket %s: %w", s.name(area), err)
			}
			return nil
		})
	}
	return group.Wait()
}
