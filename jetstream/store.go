// Package jetstream keeps Turnpike's state in NATS JetStream. Every subject, stream and record format is defined here,
// and docs/storage.md describes them. Store implements the interfaces that the scheduler and the claimer declare.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/lanes"
)

// requestWait is how long a request to NATS may take. It is short, so that a request which a dying leader never answers
// is soon sent to the next leader.
const requestWait = 2 * time.Second

// InboxPrefix returns the prefix of the subjects on which dispatchers and workers get their replies.
func InboxPrefix(namespace string) string { return namespace + ".inbox" }

// Connect returns a connection for a dispatcher or a worker. It does not wait for the server to be up, and it
// reconnects for ever. The store that New makes on it reports what goes wrong.
func Connect(url, namespace string, log zerolog.Logger, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name("turnpike"),
		nats.CustomInboxPrefix(InboxPrefix(namespace)),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(200 * time.Millisecond),
		nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		// A write buffered through an outage would land long after its sender gave up on it.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(time.Second),
		nats.MaxPingsOutstanding(4),
		nats.FlusherTimeout(5 * time.Second),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn().Err(err).Msg("lost NATS; reconnecting")
			}
		}),
		nats.ReconnectErrHandler(func(conn *nats.Conn, err error) { connectionEvent{dialFailed, err}.sendTo(conn) }),
		nats.ConnectHandler(func(conn *nats.Conn) { connectionEvent{kind: connected}.sendTo(conn) }),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			log.Info().Msg("reconnected to NATS")
			connectionEvent{kind: connected}.sendTo(conn)
		}),
		nats.NoCallbacksAfterClientClose(),
		nats.ClosedHandler(func(conn *nats.Conn) { connectionEvent{closed, conn.LastError()}.sendTo(conn) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			_, isEvent := errors.AsType[connectionEvent](err)
			// A slow watcher is expected to lose live events. It fetches them again.
			// The store reports a refused login itself, once.
			if !isEvent && !errors.Is(err, nats.ErrSlowConsumer) && !errors.Is(err, nats.ErrAuthorization) {
				log.Warn().Err(err).Msg("NATS reported an error")
			}
		}),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w; check TURNPIKE_NATS_URL and its credentials", err)
	}
	return conn, nil
}

// Store is one namespace's state. It is safe for concurrent use.
type Store struct {
	conn      *nats.Conn
	eventConn *nats.Conn
	api       natsjs.JetStream
	namespace string
	log       zerolog.Logger
	health    *health
	// foundBudget belongs to availableBudget.
	foundBudget atomic.Int64
	// suspected belongs to Diagnose.
	suspected suspicion
	// unreplicated says that each stream had one copy when the lanes were last read.
	unreplicated atomic.Bool
	// latestRead is about the highest sequence that was read from the log. It only tells skipGap when to work.
	latestRead atomic.Uint64
	// openedLog says that the server has described the log to this login.
	openedLog atomic.Bool

	// mutex guards knownLanes, which has each lane as it was last read.
	mutex      sync.Mutex
	knownLanes map[string]lanes.Lane
}

// New returns the store of a namespace, without touching the server.
func New(conn *nats.Conn, namespace string, log zerolog.Logger) (*Store, error) {
	api, err := natsjs.New(conn, natsjs.WithDefaultTimeout(requestWait))
	if err != nil {
		return nil, fmt.Errorf("use JetStream: %w", err)
	}
	health := watchHealth(conn, namespace, log)
	return &Store{
		conn: conn, eventConn: conn, api: watchedAPI{api, health}, namespace: namespace, log: log, health: health,
		knownLanes: map[string]lanes.Lane{},
	}, nil
}

// info returns a stream's config and state.
func (s *Store) info(ctx context.Context, area area) (*natsjs.StreamInfo, error) {
	stream, err := s.open(ctx, area)
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo(), nil
}

func (s *Store) open(ctx context.Context, area area) (natsjs.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	stream, err := s.api.Stream(ctx, s.stream(area))
	if !errors.Is(err, natsjs.ErrStreamNotFound) { // That is an answer, and the usual one for a new store.
		s.health.note("open "+s.stream(area), err)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", s.stream(area), err)
	}
	if area == turnArea {
		s.openedLog.Store(true)
	}
	return stream, nil
}

// Usage returns the bytes that turns take up, and whether a limit of the NATS account is nearly reached.
func (s *Store) Usage(ctx context.Context) (bytes int64, accountFull bool, err error) {
	sized := false
	for _, area := range []area{turnArea, objectArea, preludeArea, transferArea} {
		info, err := s.info(ctx, area)
		if err != nil {
			return 0, false, err
		}
		bytes += int64(info.State.Bytes)
		sized = sized || info.Config.MaxBytes > 0
	}
	account, err := s.api.AccountInfo(ctx)
	if err != nil {
		return 0, false, fmt.Errorf("read the account's limits: %w", err)
	}
	accountFull = nearlyFull(account.Store, account.Limits.MaxStore)
	for _, tier := range account.Tiers {
		accountFull = accountFull || nearlyFull(tier.Store, tier.Limits.MaxStore)
	}
	if sized && !accountFull {
		accountFull, err = s.hasFullStream(ctx)
	}
	return bytes, accountFull, err
}
