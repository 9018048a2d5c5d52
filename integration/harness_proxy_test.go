package integration

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// link is the network between one process and the NATS nodes, which a test can stall or cut.
type link struct {
	addresses []string
	// unfenced renames the header that makes a write conditional, so that NATS accepts a stale worker's writes.
	unfenced bool

	mutex   sync.Mutex
	changed *sync.Cond
	stalled bool
	conns   map[net.Conn]struct{}
}

func newLink(t testing.TB, unfenced bool, nodes ...*natsNode) *link {
	l := &link{unfenced: unfenced, conns: map[net.Conn]struct{}{}}
	l.changed = sync.NewCond(&l.mutex)
	for _, node := range nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check.Must(t, err)
		l.addresses = append(l.addresses, listener.Addr().String())
		t.Cleanup(func() { _ = listener.Close(); l.cut(); l.stall(false) })
		go func() {
			for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
				far, err := net.Dial("tcp", node.address)
				if err != nil {
					_ = near.Close()
					continue
				}
				go l.carry(near, far)
				go l.carry(far, near)
			}
		}()
	}
	return l
}

func (l *link) env() string {
	return "TURNPIKE_NATS_URL=nats://" + strings.Join(l.addresses, ",nats://")
}

// carry holds bytes back during a stall and delivers them afterwards, even if their sender has given up meanwhile.
func (l *link) carry(from, to net.Conn) {
	l.mutex.Lock()
	l.conns[from] = struct{}{}
	l.mutex.Unlock()
	buffer, broken := make([]byte, 64<<10), false
	for {
		count, err := from.Read(buffer)
		l.mutex.Lock()
		for l.stalled {
			l.changed.Wait()
		}
		l.mutex.Unlock()
		data := buffer[:count]
		if l.unfenced {
			data = bytes.ReplaceAll(data, []byte("Nats-Expected-Last"), []byte("Test-Expected-Last"))
		}
		if !broken {
			_, writeErr := to.Write(data)
			broken = writeErr != nil
		}
		if err != nil {
			break
		}
	}
	_ = to.(*net.TCPConn).CloseWrite()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// The direction that ends second closes both.
	delete(l.conns, from)
	if !l.carries(to) {
		_, _ = from.Close(), to.Close()
	}
}

func (l *link) carries(conn net.Conn) bool { _, open := l.conns[conn]; return open }

func (l *link) stall(stalled bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stalled = stalled
	l.changed.Broadcast()
}

// cut drops the open connections, and whatever they still hold.
func (l *link) cut() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for conn := range l.conns {
		_ = conn.Close()
	}
}
