package jetstream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
)

const (
	// A server must refuse this many connections in a row, for this long, before we believe it. One node of a cluster,
	// or a server that is still loading its accounts, may refuse a good login. A login that has worked gets longer.
	refusalsToBelieve  = 3
	newLoginWait       = time.Second
	workingLoginWait   = 5 * time.Second
	connectAction      = "connect"
	acknowledgeAction  = "acknowledge a ticket"
	jetStreamAPIPrefix = "$JS.API."
)

// connectionEvent is a change in a connection's state. The client library lets only the error handler be set once a
// connection exists, so Connect passes these events to the store through that handler.
type connectionEvent struct {
	kind  connectionEventKind
	cause error
}

type connectionEventKind string

const (
	dialFailed connectionEventKind = "cannot connect"
	connected  connectionEventKind = "connected"
	closed     connectionEventKind = "closed by the server"
)

func (e connectionEvent) Error() string { return fmt.Sprintf("%s: %v", e.kind, e.cause) }

func (e connectionEvent) sendTo(conn *nats.Conn) { conn.ErrorHandler()(conn, nil, e) }

// health logs what keeps failing between a store and NATS, and decides when there is no point in going on.
type health struct {
	conn      *nats.Conn
	namespace string
	failures  *retry.Reporter
	failed    context.Context
	fail      context.CancelCauseFunc

	// Only the connection's callbacks, which run one at a time, use the fields below.
	refusals     int
	refusedSince time.Time
	hasConnected bool
}

func watchHealth(conn *nats.Conn, namespace string, log zerolog.Logger) *health {
	h := &health{
		conn: conn, namespace: namespace, hasConnected: conn.IsConnected(),
		failures: retry.NewReporter(log, "a call to NATS keeps failing; trying until it works"),
	}
	h.failed, h.fail = context.WithCancelCause(context.Background())
	earlier := conn.ErrorHandler()
	conn.SetErrorHandler(func(conn *nats.Conn, subscription *nats.Subscription, err error) {
		if event, ok := errors.AsType[connectionEvent](err); ok {
			h.onConnectionEvent(event)
		} else if errors.Is(err, nats.ErrPermissionViolation) {
			h.onDenial(err)
		}
		if earlier != nil {
			earlier(conn, subscription, err)
		}
	})
	return h
}

// Failed returns a context that ends when the process should stop, since it can no longer do its work: its login is
// refused or lacks a permission, or the server has closed the connection for good. Its cause is the reason.
func (s *Store) Failed() context.Context { return s.health.failed }

// UntilFailed returns a context that ends with ctx or with Failed.
func (s *Store) UntilFailed(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.Failed(), func() { cancel(context.Cause(s.Failed())) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

func (h *health) onConnectionEvent(event connectionEvent) {
	switch event.kind {
	case connected:
		h.refusals = 0
		h.hasConnected = true
		h.failures.Note(connectAction, nil)
	case closed:
		h.fail(fmt.Errorf("NATS closed the connection: %w; see the server's log", event.cause))
	case dialFailed:
		h.failures.Note(connectAction, event.cause)
		if refusal := RefusedConnection(event.cause); refusal != nil {
			h.onRefusal(refusal)
		}
	}
}

func (h *health) onRefusal(refusal error) {
	if h.refusals == 0 {
		h.refusedSince = time.Now()
	}
	h.refusals++
	wait := newLoginWait
	if h.hasConnected {
		wait = workingLoginWait
	}
	if h.refusals >= refusalsToBelieve && time.Since(h.refusedSince) >= wait {
		h.fail(refusal)
	}
}

var deniedSubject = regexp.MustCompile(`(Publish|Subscription) to "([^"]+)"`)

// onDenial fails the store if the login may not use one of the store's subjects. A reply that is denied does not count,
// since the caller chose its subject and the right to reply expires.
func (h *health) onDenial(err error) {
	match := deniedSubject.FindStringSubmatch(err.Error())
	if match == nil {
		return
	}
	denied := permission{subject: match[2], subscribe: match[1] == "Subscription"}
	startsWith := func(prefix string) bool { return strings.HasPrefix(denied.subject, prefix) }
	isReply := !denied.subscribe && startsWith(InboxPrefix(h.namespace)+".")
	if !isReply && (startsWith(h.namespace+".") || startsWith("$JS.") || startsWith("$KV.")) {
		h.fail(lacking(denied))
	}
}

// note records the outcome of a call. A definite answer, such as a lost compare-and-set, counts as a success. While
// the connection is down every call fails, and the failure to connect speaks for them all.
func (h *health) note(action string, err error) {
	if err != nil {
		switch codeOf(err) {
		case natsjs.JSErrCodeStreamWrongLastSequence, codeWriteInFlight, natsjs.JSErrCodeMessageNotFound:
			err = nil
		default:
			if errors.Is(err, context.Canceled) || !h.conn.IsConnected() {
				return
			}
		}
	}
	h.failures.Note(action, err)
}

// noteRequest is note for a request to JetStream. Requests to workers are left out, since silence is normal there.
func (h *health) noteRequest(subject string, err error) {
	if isReceipt(subject) {
		h.note(acknowledgeAction, err)
	} else if strings.HasPrefix(subject, jetStreamAPIPrefix) {
		h.note(subject, err)
	}
}

var errTooLarge = retry.Permanent("the record is larger than NATS takes")

// watchedAPI is the client library's JetStream, and notes the outcome of the calls that loops repeat.
type watchedAPI struct {
	natsjs.JetStream
	health *health
}

func (a watchedAPI) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...natsjs.PublishOpt) (*natsjs.PubAck, error) {
	ack, err := a.JetStream.PublishMsg(ctx, msg, opts...)
	// The first two tokens of a subject name its stream.
	first, rest, _ := strings.Cut(msg.Subject, ".")
	second, _, _ := strings.Cut(rest, ".")
	a.health.note("write "+first+"."+second, err)
	if code := codeOf(err); errors.Is(err, nats.ErrMaxPayload) || code == codeTooLarge || code == codeHeaderTooLarge {
		return nil, fmt.Errorf("%w: %w", errTooLarge, err)
	}
	return ack, err
}

func (a watchedAPI) CreateConsumer(
	ctx context.Context, stream string, config natsjs.ConsumerConfig,
) (natsjs.Consumer, error) {
	consumer, err := a.JetStream.CreateConsumer(ctx, stream, config)
	a.health.note("follow "+stream, err)
	return consumer, err
}
