// Package chat matches a resent dialogue to a conversation, and answers it. It knows no wire format.
//
// A chat frontend sends all the messages so far with every request, and names no conversation. Turnpike wants to give
// the model's session only what is new. So after each turn it stores a hint, which leads from a digest of the messages
// to the turn. A request whose messages lead to a conversation's last turn extends that conversation. One that leads to
// an earlier turn, as after an edit, forks the conversation there. Any other request seeds a new one, with its earlier
// messages as the history.
//
// A wire format parses its request into a [Request], implements [Sink], and calls [Service.Run].
package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// Dispatcher is the part of the dispatcher's service that chats need.
type Dispatcher interface {
	Config() *config.Config
	Stream(ctx context.Context, account string, request turn.Request) (turn.Turn, *watch.Watcher, error)
	Watch(ctx context.Context, account string, id turn.ID, cursor turn.Cursor) (*watch.Watcher, error)
	Get(ctx context.Context, account string, id turn.ID) (turn.Turn, error)
	Request(ctx context.Context, account string, id turn.ID) (turn.Request, error)
	Ignored(ctx context.Context, account string, id turn.ID, model string) ([]turn.Option, error)
	Cancel(ctx context.Context, account string, id turn.ID) (turn.Turn, error)
	Models(ctx context.Context, account string) (turn.Catalog, error)
	TakesHistory(account string, request turn.Request) bool

	CheckSchemas(ctx context.Context, account string, tools []turn.Function, answer json.RawMessage, name string) error
	CheckWorthWaiting() error
	Await(ctx context.Context, id turn.ID, wait func(context.Context) (turn.Turn, error)) (turn.Turn, error)

	NoteKey(ctx context.Context, account string, request turn.Request) error
	Find(ctx context.Context, account, key string) (turn.Turn, error)
	SetHint(ctx context.Context, account, name string, value []byte) error
	Hint(ctx context.Context, account, name string) ([]byte, error)
}

// Service answers chat requests. It keeps no state of its own, and is safe for concurrent use.
type Service struct {
	Dispatcher Dispatcher
	Limits     turn.Limits
	Log        zerolog.Logger
	// Stopping is the cause with which a request's context ends when this process stops. A context that ends with any
	// other cause means that the caller has hung up.
	Stopping error
}

// Request is a chat request, as the parser of any wire format leaves it.
type Request struct {
	Account  string
	Messages []Message
	// Previous, if set, is a stored turn whose chat the messages go on from.
	Previous turn.ID
	// KeepsTools gives the turn the tools of Previous, in place of those in Options.
	KeepsTools bool
	// Instructions come ahead of the system messages. Unlike those, they do not pass to a request that has this one as
	// its Previous.
	Instructions string
	Scope        Scope
	Options      Options
	// Model is the name that the caller gave: a model, an alias, "agent:NAME", or one of these behind "stateless:".
	Model string
	Think turn.Think
	// Stateless runs the request outside any conversation, whatever Model says.
	Stateless bool
	// Batch lets the turn yield to the account's other turns.
	Batch bool
	// Store, if set, lets later requests name the turn. Run fills in its Previous and InstructionBytes.
	Store *Stored
	// Release, if set, is called once the messages are no longer kept in memory, which is long before the turn ends.
	Release func()

	// Key is the caller's idempotency key, if any. A turn with a key goes on when its caller hangs up.
	Key string
	// Retries is how many tries of this request came before, or nil if the caller does not say. The vendors' SDKs do.
	Retries *int
}

// Background reports whether the turn is to run with no one waiting for it.
func (r Request) Background() bool { return r.Store != nil && r.Store.Background }

// Scope holds what a frontend says about whose chat this is, and which. Requests that differ in any of these values
// never share a conversation.
type Scope struct {
	// User and SafetyID come from the request's body.
	User, SafetyID string
	// UserID and ChatID come from its headers.
	UserID, ChatID string
}

// person returns the name that the turn's usage is counted under. A name that a turn cannot hold is replaced by its
// hash, which still tells people apart.
func (s Scope) person(maxBytes int) string {
	name := cmp.Or(s.User, s.SafetyID, s.UserID)
	if len(name) <= maxBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl) {
		return name
	}
	hash := turn.Hash(name)
	return hash[:min(len(hash), maxBytes)]
}

// Run answers a request, and returns its turn once that has finished, in whatever state. If sink is a StreamSink, it
// gets the answer on the way. If the caller hangs up, Run cancels the turn, unless the caller can come back to it.
// A background request that is not streamed returns as soon as its turn is stored.
func (s *Service) Run(ctx context.Context, request Request, sink Sink) (turn.Turn, error) {
	r := s.newRun(request, sink)
	defer r.stored.hold.Release()
	if err := r.readMessages(ctx); err != nil {
		return turn.Turn{}, err
	}
	ended, err := r.answer(ctx)
	if (err != nil || ended.State != turn.Succeeded) && s.stopping(ctx) {
		return turn.Turn{}, turn.Refuse(turn.CodeUnavailable, "this dispatcher is stopping; repeat the request")
	}
	return ended, err
}

func (s *Service) stopping(ctx context.Context) bool {
	return ctx.Err() != nil && errors.Is(context.Cause(ctx), s.Stopping)
}
