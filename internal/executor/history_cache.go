package executor

import (
	"slices"
	"sync"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// cacheChars bounds the dialogue that a worker keeps in memory.
	cacheChars = 16 << 20
	// The cache is a list that is searched from end to end, so these two keep it short. A conversation with fewer
	// exchanges and no seed is quick to read anyway, and a smaller one counts as being this large.
	fewestCachedExchanges = 4
	leastCachedChars      = cacheChars / 256
)

// historyCache holds the exchanges of recent conversations. Without it, a backend that is told the whole conversation
// in each turn would have it all read from the log each time.
type historyCache struct {
	mutex sync.Mutex
	// conversations has the least recently used first.
	conversations []cachedConversation
	chars         int
}

// origin is where a conversation's dialogue starts. A reset or a forget changes it, which makes what is cached stale.
type origin struct{ since, seed, fork uint64 }

func originOf(state lanes.ConversationState) origin {
	return origin{since: state.Since, seed: state.Seed, fork: state.Fork}
}

// witness is the entry that started an attempt. A restored store may use a sequence or a turn's id again, but not a
// claim's nonce. So a log that still has the witness is the one that the attempt read.
type witness struct {
	seq   uint64
	nonce string
}

func witnessOf(started lanes.Entry) witness { return witness{seq: started.Seq, nonce: started.Claim} }

type cachedConversation struct {
	id      turn.ConversationID
	origin  origin
	witness witness
	// seed is the history that the conversation began with, or nil.
	seed      []turn.Message
	exchanges map[turn.ID]exchange
	chars     int
}

// get returns what is cached of a conversation, which must not be changed, or else the zero value.
func (c *historyCache) get(id turn.ConversationID, from origin) cachedConversation {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, cached := range c.conversations {
		if cached.id == id && cached.origin == from {
			return cached
		}
	}
	return cachedConversation{}
}

func (c *historyCache) put(id turn.ConversationID, from origin, by witness, seed []turn.Message, exchanges []exchange) {
	if len(exchanges) < fewestCachedExchanges && len(seed) == 0 {
		return
	}
	cached := cachedConversation{id: id, origin: from, witness: by, seed: seed}
	cached.exchanges = make(map[turn.ID]exchange, len(exchanges))
	for _, message := range seed {
		cached.chars += message.Size()
	}
	for _, exchange := range exchanges {
		cached.exchanges[exchange.id] = exchange
		cached.chars += exchange.chars + exchange.fileBytes
	}
	cached.chars = max(cached.chars, leastCachedChars)
	c.drop(id)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.conversations = append(c.conversations, cached)
	c.chars += cached.chars
	for c.chars > cacheChars {
		c.removeAt(0)
	}
}

func (c *historyCache) drop(id turn.ConversationID) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	index := slices.IndexFunc(c.conversations, func(cached cachedConversation) bool { return cached.id == id })
	if index >= 0 {
		c.removeAt(index)
	}
}

func (c *historyCache) removeAt(index int) {
	c.chars -= c.conversations[index].chars
	c.conversations = slices.Delete(c.conversations, index, index+1)
}
