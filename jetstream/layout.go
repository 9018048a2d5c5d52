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

	"github.com/turnpike/turnpike/turn"
)

// area is one stream or key-value bucket. The names of the stream and of its subjects are made from it.
type area string

const (
	turnArea      area = "turn"
	laneArea      area = "lane"
	deltaArea     area = "live"
	objectArea    area = "object"
	indexArea     area = "page"
	heartbeatArea area = "beat"
	transferArea  area = "transfer"
	hintArea      area = "hint"
	keyArea       area = "key"
	sessionArea   area = "session"
	preludeArea   area = "prelude"
)

const (
	deltaBytes  = 16 << 20
	deltaAge    = time.Hour
	hintBytes   = 32 << 20
	transferAge = 5 * time.Minute

	hashedNameLength = 32
)

func (a area) isBucket() bool { return a == sessionArea || a == preludeArea }

// name returns the name of the stream or bucket, as docs/storage.md lists it.
func (s *Store) name(area area) string {
	if area == deltaArea {
		return s.namespace + "_deltas"
	}
	return s.namespace + "_" + string(area) + "s"
}

// stream returns the name of the stream. NATS keeps a bucket in a stream with a prefix to its name.
func (s *Store) stream(area area) string {
	if area.isBucket() {
		return "KV_" + s.name(area)
	}
	return s.name(area)
}

// subject returns the subject in an area that ends in tail, which may have wildcards.
func (s *Store) subject(area area, tail string) string {
	if area.isBucket() {
		return "$KV." + s.name(area) + "." + tail
	}
	return s.namespace + "." + string(area) + "." + tail
}

// tail is the inverse of subject.
func (s *Store) tail(area area, subject string) string {
	return strings.TrimPrefix(subject, s.subject(area, ""))
}

// accountTail returns the end of the subject for a name that a caller chose. The name is hashed, so it can hold any
// text, and the account comes first, so no account can reach another's names.
func accountTail(account, name string) string {
	return account + "." + turn.Hash(name)[:hashedNameLength]
}

// turnsOf returns the end of a subject filter that matches every turn of a conversation.
func turnsOf(conversation turn.ConversationID) string { return string(conversation) + ".*" }

// Layout is what the settings decide about the streams.
type Layout struct {
	// Replicas is the number of copies of each stream. 0 means 3 on a cluster, and 1 otherwise.
	Replicas  int
	Lease     time.Duration
	Retention time.Duration
	// StoreBytes sizes the streams, if the account requires sizes. 0 means the default limit.
	StoreBytes int64
	// Lanes is how many lanes the account must have room for.
	Lanes int
	// OnlyMissing leaves the streams that exist as they are.
	OnlyMissing bool
	// UnsyncedLanes has tickets written without a sync. It needs a single server on which ServeSync is running.
	UnsyncedLanes bool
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

// HasLanes reports whether a dispatcher has made any lane.
func (s *Store) HasLanes(ctx context.Context) (bool, error) {
	all, err := s.Lanes(ctx)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return false, nil
	}
	return len(all) > 0, err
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

// CheckConnection returns nil if NATS answers, and otherwise the reason, such as a refused login.
func (s *Store) CheckConnection() error {
	if err := s.conn.FlushTimeout(requestWait); err != nil || !s.conn.IsConnected() {
		return fmt.Errorf("NATS is unreachable: %w", cmp.Or(s.conn.LastError(), nats.ErrDisconnected))
	}
	return nil
}

// streamConfigs returns the config of every stream.
func (s *Store) streamConfigs(layout Layout, allowed allowance) map[area]natsjs.StreamConfig {
	hints := natsjs.StreamConfig{MaxMsgsPerSubject: 1, MaxBytes: hintBytes, MaxAge: layout.Retention}
	if s.isStandalone() {
		hints.PersistMode = natsjs.AsyncPersistMode // A lost hint loses no data. Such a stream cannot be replicated.
	}
	tickets := natsjs.StreamConfig{Retention: natsjs.WorkQueuePolicy}
	if layout.UnsyncedLanes {
		tickets.PersistMode = natsjs.AsyncPersistMode
	}
	heard := &natsjs.RePublish{Source: s.subject(heartbeatArea, ">"), Destination: s.heardSubject(">")}
	streams := map[area]natsjs.StreamConfig{
		turnArea:      withSmallBlocks(natsjs.StreamConfig{Discard: natsjs.DiscardNew}),
		objectArea:    withSmallBlocks(natsjs.StreamConfig{Discard: natsjs.DiscardNew}),
		indexArea:     {Discard: natsjs.DiscardNew},
		laneArea:      tickets,
		transferArea:  s.transferStream(),
		hintArea:      hints,
		keyArea:       {MaxMsgsPerSubject: 1, MaxAge: layout.Retention},
		deltaArea:     {Storage: natsjs.MemoryStorage, MaxBytes: deltaBytes, MaxAge: deltaAge},
		heartbeatArea: {MaxMsgsPerSubject: 1, MaxAge: max(10*time.Minute, 2*layout.Lease), RePublish: heard},
		// These are the settings of a key-value bucket. It may deny deletes, since it holds no text to overwrite.
		sessionArea: {MaxMsgsPerSubject: 1, AllowRollup: true, DenyDelete: true, Discard: natsjs.DiscardNew},
	}
	streams[preludeArea] = s.preludeBucket(layout.Replicas)
	for area, config := range streams {
		streams[area] = allowed.fit(area, s.withCommonConfig(area, config, layout.Replicas))
	}
	return streams
}

// withCommonConfig completes a stream's config with its name, its subjects and the settings that all our streams share.
func (s *Store) withCommonConfig(area area, config natsjs.StreamConfig, replicas int) natsjs.StreamConfig {
	config.Name = s.stream(area)
	config.Subjects = []string{s.subject(area, ">")}
	config.Replicas = replicas
	config.AllowDirect = true
	return config
}
