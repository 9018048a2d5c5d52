package watch

import (
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/fifo"
	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/turn"
)

const (
	// liveBufferBytes bounds the live events that wait for a stalled reader. The rest is fetched from the store.
	liveBufferBytes = 2 << 20
	// eventBytes is roughly what an event takes in memory besides its text.
	eventBytes = 128
)

// topic is the one subscription that all watchers of a turn on one connection share. NATS would otherwise send each
// event once for each of them, and drop a connection that fell behind.
type topic struct {
	subscription *nats.Subscription
	inboxes      map[*inbox]struct{}
	mutex        sync.Mutex
}

type topicKey struct {
	conn    *nats.Conn
	subject string
}

// topics holds the topics that have a watcher. Its mutex is taken before a topic's.
var topics = struct {
	mutex sync.Mutex
	open  map[topicKey]*topic
}{open: map[topicKey]*topic{}}

// liveEvent is an event as it arrived. The watchers share it, and must not change it.
type liveEvent struct {
	event turn.Event
	// whole is false for an unreadable event, and for a done event that was too large to come with its turn.
	whole bool
	bytes int
}

// inbox holds the live events that one watcher has yet to look at.
type inbox struct {
	key topicKey
	// filled is raised when events may have been added.
	filled wake.Signal

	mutex  sync.Mutex
	events []*liveEvent
	bytes  int
}

func openInbox(conn *nats.Conn, subject string) (*inbox, error) {
	opened := &inbox{key: topicKey{conn, subject}, filled: wake.NewSignal()}
	topics.mutex.Lock()
	defer topics.mutex.Unlock()
	shared := topics.open[opened.key]
	if shared == nil {
		shared = &topic{inboxes: map[*inbox]struct{}{}}
		var err error
		// A synchronous subscription would cost half a megabyte.
		if shared.subscription, err = conn.Subscribe(subject, shared.deliver); err != nil {
			return nil, err
		}
		_ = shared.subscription.SetPendingLimits(-1, liveBufferBytes) // Fails only if the connection has just closed.
		topics.open[opened.key] = shared
	}
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	shared.inboxes[opened] = struct{}{}
	return opened, nil
}

// close may be called again.
func (i *inbox) close() {
	topics.mutex.Lock()
	defer topics.mutex.Unlock()
	shared := topics.open[i.key]
	if shared == nil {
		return
	}
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	delete(shared.inboxes, i)
	if len(shared.inboxes) == 0 {
		delete(topics.open, i.key)
		_ = shared.subscription.Unsubscribe() // Fails only if the subscription has ended already.
	}
}

func (t *topic) deliver(message *nats.Msg) {
	live := &liveEvent{bytes: eventBytes + len(message.Data)}
	err := turn.Unmarshal(message.Data, &live.event)
	live.whole = err == nil && (live.event.Type != turn.EventDone || live.event.Turn != nil)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for inbox := range t.inboxes {
		inbox.put(live)
	}
}

// put adds an event. A full inbox drops all that it has, so that its watcher finds the gap at once.
func (i *inbox) put(live *liveEvent) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.bytes+live.bytes > liveBufferBytes {
		i.events = nil
		i.bytes = 0
	}
	i.events = append(i.events, live)
	i.bytes += live.bytes
	i.filled.Raise()
}

// next returns the oldest event, or nil.
func (i *inbox) next() *liveEvent {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if len(i.events) == 0 {
		return nil
	}
	live := i.events[0]
	i.events = fifo.Drop(i.events, 1)
	i.bytes -= live.bytes
	return live
}
