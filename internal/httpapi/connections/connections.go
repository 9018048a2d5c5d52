// Package connections caps an HTTP server's connections. At the cap, a new connection takes the place of one that is
// idle or has shown no token, so that those cannot lock good callers out.
package connections

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/turnpike/turnpike/turn"
)

// most bounds the memory that connections take, however many descriptors there are.
const most = 8192

// CapFor returns the cap for a process that may open this many files. The rest is left to the store and the CLIs.
func CapFor(descriptors uint64) int { return int(max(min(descriptors/5*2, most), 8)) }

// Table keeps track of a server's connections. Give the server its Add and its Changed.
type Table struct {
	limit int

	mutex sync.Mutex
	open  map[net.Conn]*connection
	// strangers have never been admitted, and known ones have but are not now. Both have the stalest first.
	strangers, known list.List
	// admitted counts the connections that are kept, by account.
	admitted map[string]int
}

type connection struct {
	table *Table
	conn  net.Conn
	// queue is the list that has the connection at place. It is nil while the connection is admitted for account.
	queue   *list.List
	place   *list.Element
	account string
}

type contextKey struct{}

// NewTable returns a table that keeps at most limit connections open.
func NewTable(limit int) *Table {
	return &Table{limit: limit, open: map[net.Conn]*connection{}, admitted: map[string]int{}}
}

// Add is an http.Server's ConnContext.
func (t *Table) Add(ctx context.Context, conn net.Conn) context.Context {
	added := &connection{table: t, conn: conn}
	t.mutex.Lock()
	var evicted *connection
	if len(t.open) >= t.limit {
		evicted = t.stalest()
		t.remove(evicted)
	}
	t.open[conn] = added
	added.join(&t.strangers)
	t.mutex.Unlock()
	if evicted != nil {
		evicted.conn.Close()
	}
	return context.WithValue(ctx, contextKey{}, added)
}

// stalest returns the connection to close. Admit always leaves one. A few strangers are spared, since every good caller
// starts as one.
func (t *Table) stalest() *connection {
	queue := &t.known
	if t.strangers.Len() > t.limit/8 || t.known.Len() == 0 {
		queue = &t.strangers
	}
	stalest, _ := queue.Front().Value.(*connection)
	return stalest
}

// Changed is an http.Server's ConnState.
func (t *Table) Changed(conn net.Conn, state http.ConnState) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	changed := t.open[conn]
	switch {
	case changed == nil:
	case state == http.StateClosed || state == http.StateHijacked:
		t.remove(changed)
	case changed.queue == nil:
		changed.leave()
		changed.join(&t.known)
	default:
		changed.queue.MoveToBack(changed.place)
	}
}

func (t *Table) remove(c *connection) {
	c.leave()
	delete(t.open, c.conn)
}

func (c *connection) join(queue *list.List) {
	c.queue = queue
	c.place = queue.PushBack(c)
}

func (c *connection) leave() {
	if c.queue != nil {
		c.queue.Remove(c.place)
		c.queue = nil
		return
	}
	c.table.admitted[c.account]--
	if c.table.admitted[c.account] == 0 {
		delete(c.table.admitted, c.account)
	}
}

// Admit keeps the connection of a request that may take long open until that request ends. It refuses an account that
// would have more than three quarters of what the other accounts leave.
func Admit(ctx context.Context, account string) error {
	c, ok := ctx.Value(contextKey{}).(*connection)
	if !ok {
		return nil
	}
	t := c.table
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if c.queue == nil {
		return nil // It is admitted already, or closed.
	}
	left := t.limit - (len(t.open) - t.strangers.Len() - t.known.Len()) - 1
	if t.admitted[account] >= 3*left {
		return turn.Refuse(turn.CodeQueueFull,
			"this account has as many requests open as this dispatcher has connections for; close some, and try again")
	}
	c.leave()
	c.account = account
	t.admitted[account]++
	return nil
}
