// Package client talks to Turnpike's dispatchers over NATS.
//
// A call that was not carried out returns a *turn.Refusal. The exception is turn.CodeUnavailable, after which the
// outcome is unknown. Any call is then safe to repeat, provided that a submit, a reset or a forget has the same key.
package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// Options selects whom a client speaks for. The zero value is the operator, in the default namespace.
type Options struct {
	Account   string
	Namespace string
}

// Client is safe for concurrent use.
type Client struct {
	conn      *nats.Conn
	account   string
	namespace string
}

// Watcher yields one turn's events in order, each once, through reconnects and lost messages. If deltas are lost for
// good it skips the rest of them, and the done event still has the whole text. It is not safe for concurrent use.
// Its methods are:
//
//	Next(ctx) (turn.Event, error)  returns the next event, or io.EOF after the done event
//	Wait(ctx) (turn.Turn, error)   skips to the done event and returns its turn
//	Close()                        stops watching; the turn goes on
type Watcher = watch.Watcher

// New returns a client on a connection that stays the caller's to close. Where NATS permissions confine the account,
// connect with nats.CustomInboxPrefix(turn.InboxPrefix(account)).
func New(conn *nats.Conn, options Options) (*Client, error) {
	account := cmp.Or(options.Account, turn.Operator)
	if err := turn.CheckAccount(account); err != nil {
		return nil, err
	}
	return &Client{conn: conn, account: account, namespace: cmp.Or(options.Namespace, turn.DefaultNamespace)}, nil
}

// Submit returns once the turn is stored. A request without a key gets a random one; set your own to be able to
// repeat a call that failed.
func (c *Client) Submit(ctx context.Context, request turn.Request) (turn.Turn, error) {
	if err := request.CheckText(); err != nil {
		return turn.Turn{}, err
	}
	return call[turn.Turn](ctx, c, turn.CallSubmit, request.WithKey())
}

// Stream submits a turn and watches it from its first event. Close the watcher.
func (c *Client) Stream(ctx context.Context, request turn.Request) (turn.Turn, *Watcher, error) {
	request = request.WithKey()
	return c.feed().Start(request.ID(c.account), func() (turn.Turn, error) { return c.Submit(ctx, request) })
}

// Ask submits a turn and waits for it to finish. A failed turn is no error: look at its State.
// If ctx ends first, the turn goes on.
func (c *Client) Ask(ctx context.Context, request turn.Request) (turn.Turn, error) {
	_, watcher, err := c.Stream(ctx, request)
	if err != nil {
		return turn.Turn{}, err
	}
	defer watcher.Close()
	return watcher.Wait(ctx)
}

// Watch follows a turn from just after cursor. Close the watcher.
func (c *Client) Watch(id turn.ID, cursor turn.Cursor) (*Watcher, error) {
	return c.feed().Watch(id, cursor)
}

// Get returns a turn as it stands.
func (c *Client) Get(ctx context.Context, id turn.ID) (turn.Turn, error) {
	return call[turn.Turn](ctx, c, turn.CallGet, turn.Target{ID: id})
}

// List returns one page of turns.
func (c *Client) List(ctx context.Context, query turn.Query) (turn.Page, error) {
	return call[turn.Page](ctx, c, turn.CallList, query)
}

// All yields the turns of every page, and stops after an error.
func (c *Client) All(ctx context.Context, query turn.Query) iter.Seq2[turn.Turn, error] {
	return everyPage(query.Cursor, func(cursor string) ([]turn.Turn, string, bool, error) {
		query.Cursor = cursor
		page, err := c.List(ctx, query)
		return page.Turns, page.Next, page.More, err
	})
}

// Cancel stops a waiting or running turn. The turn it returns is still running only if its worker has not answered
// yet, and the cancel then still takes effect. A finished turn is returned as it is.
func (c *Client) Cancel(ctx context.Context, id turn.ID) (turn.Turn, error) {
	return call[turn.Turn](ctx, c, turn.CallCancel, turn.Target{ID: id})
}

// Replay runs a failed or cancelled turn again. A turn is replayed at most once, however often this is called.
func (c *Client) Replay(ctx context.Context, replay turn.Replay) (turn.Replayed, error) {
	return call[turn.Replayed](ctx, c, turn.CallReplay, replay)
}

// Reset queues a turn after which the conversation starts blank. To be able to repeat the call, use ResetWithKey.
func (c *Client) Reset(ctx context.Context, conversation string) (turn.Turn, error) {
	return c.ResetWithKey(ctx, conversation, "")
}

// ResetWithKey is Reset, carried out once however often it is called with the key.
func (c *Client) ResetWithKey(ctx context.Context, conversation, key string) (turn.Turn, error) {
	return c.callOnConversation(ctx, turn.CallReset, conversation, key)
}

// Forget cancels the conversation's open turns, and queues a turn that erases it everywhere. A second call also erases
// the turns that came between; to be able to repeat the call, use ForgetWithKey.
func (c *Client) Forget(ctx context.Context, conversation string) (turn.Turn, error) {
	return c.ForgetWithKey(ctx, conversation, "")
}

// ForgetWithKey is Forget, carried out once however often it is called with the key.
func (c *Client) ForgetWithKey(ctx context.Context, conversation, key string) (turn.Turn, error) {
	return c.callOnConversation(ctx, turn.CallForget, conversation, key)
}

// callOnConversation sends a reset or a forget. It makes up a key if there is none, since it may send the call twice.
func (c *Client) callOnConversation(ctx context.Context, name turn.Call, conversation, key string) (turn.Turn, error) {
	request := turn.Request{Conversation: conversation, Key: key}.WithKey()
	if err := request.CheckText(); err != nil {
		return turn.Turn{}, err
	}
	return call[turn.Turn](ctx, c, name, turn.Target{Conversation: conversation, Key: request.Key})
}

// Models returns what the account may ask for.
func (c *Client) Models(ctx context.Context) (turn.Catalog, error) {
	return call[turn.Catalog](ctx, c, turn.CallModels, turn.Target{})
}

// Status describes the fleet. Only the operator may call it.
func (c *Client) Status(ctx context.Context) (turn.Status, error) {
	return call[turn.Status](ctx, c, turn.CallStatus, turn.Target{})
}

// Pause holds a provider's waiting turns until Resume; running ones finish. Only the operator may call it.
func (c *Client) Pause(ctx context.Context, provider string) (turn.LaneStatus, error) {
	return call[turn.LaneStatus](ctx, c, turn.CallPause, turn.Target{Provider: provider})
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, provider string) (turn.LaneStatus, error) {
	return call[turn.LaneStatus](ctx, c, turn.CallResume, turn.Target{Provider: provider})
}

// EndCooldowns ends cooldowns early, and returns those that it ended. Only the operator may call it.
func (c *Client) EndCooldowns(ctx context.Context, which turn.EndCooldowns) (turn.EndedCooldowns, error) {
	return call[turn.EndedCooldowns](ctx, c, turn.CallEndCooldowns, which)
}

// Activity returns the fleet's throughput, waits and failures in the last hour. Only the operator may call it.
func (c *Client) Activity(ctx context.Context) (turn.Activity, error) {
	return call[turn.Activity](ctx, c, turn.CallActivity, turn.Target{})
}

func (c *Client) feed() watch.Feed {
	fetch := func(ctx context.Context, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
		reply, err := call[turn.Events](ctx, c, turn.CallEvents, turn.Target{ID: id, Cursor: cursor})
		return reply.Events, err
	}
	return watch.Feed{Conn: c.conn, Namespace: c.namespace, Fetch: fetch}
}
