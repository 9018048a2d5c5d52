package connections

import (
	"context"
	"net"
	"net/http"
	"testing"
)

type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

func connect(table *Table) (*fakeConn, context.Context) {
	conn := &fakeConn{}
	return conn, table.Add(context.Background(), conn)
}

func TestStrangersPushOutOnlyEachOther(t *testing.T) {
	table := NewTable(40)
	busy, busyCtx := connect(table)
	idle, idleCtx := connect(table)
	if Admit(busyCtx, "a") != nil || Admit(idleCtx, "a") != nil {
		t.Fatal("refused")
	}
	table.Changed(idle, http.StateIdle)
	for range 1000 {
		connect(table)
	}
	if busy.closed || idle.closed || len(table.open) != 40 {
		t.Errorf("busy closed: %v, idle closed: %v, open: %d", busy.closed, idle.closed, len(table.open))
	}
}

func TestNoAccountTakesEveryConnection(t *testing.T) {
	table := NewTable(40)
	for _, account := range []string{"a", "b", "c", "d", "e", "f", "g"} {
		for range 100 {
			_, ctx := connect(table)
			_ = Admit(ctx, account)
		}
	}
	if table.admitted["a"] != 30 || table.admitted["b"] == 0 || len(table.open) != 40 {
		t.Errorf("admitted %v of %d", table.admitted, len(table.open))
	}
	for conn := range table.open {
		table.Changed(conn, http.StateClosed)
	}
	if len(table.admitted)+table.known.Len()+table.strangers.Len() != 0 {
		t.Errorf("left %+v", table)
	}
}
