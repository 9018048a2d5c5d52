// Package embedded runs a NATS server with JetStream inside the process, for a Turnpike on one host.
package embedded

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// Options says where a server listens and stores. Log and Reopened may be left out.
type Options struct {
	// Addr is host:port. Port 0 picks a free one.
	Addr string
	// StoreDir is created if it is missing. The caller must make sure that no other server uses it.
	StoreDir string
	Access   Access
	Log      zerolog.Logger
	// Unsynced acknowledges a write before it is on disk, and leaves that to Sync. It is for filling an empty store.
	Unsynced bool
	// Reopened is called when a new server has replaced one whose write failed, before any other client can connect.
	// It gets a connection, and the ids of all the servers since Start. After an error, the store is reopened again.
	Reopened func(ctx context.Context, conn *nats.Conn, serverIDs []string) error
}

// Server is a running NATS server that syncs every write. It handles no signals.
//
// One failed write stops a NATS stream until its server restarts. So after one, a Server waits for the disk to take
// writes again, and restarts NATS inside the process.
type Server struct {
	writeFailed context.Context
	failWrite   context.CancelFunc

	options Options
	host    string
	addr    *net.TCPAddr
	current atomic.Pointer[instance]
	// ids has the server id of every instance so far.
	ids []string

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start returns once the store is recovered and the server takes connections. On a full disk it returns ErrUnwritable.
func Start(options Options) (*Server, error) {
	host, port, err := splitAddr(options.Addr)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, host: host}
	s.writeFailed, s.failWrite = context.WithCancel(context.Background())
	if err := s.checkRoom(); err != nil {
		return nil, err
	}
	if err := finishOverwrites(options.StoreDir); err != nil {
		options.Log.Warn().Err(err).Msg("could not check whether a crash left a forgotten record on disk")
	}
	first, err := openInstance(options, host, port)
	if err != nil {
		return nil, err
	}
	if s.addr, err = first.listen(); err != nil {
		first.close()
		return nil, err
	}
	s.current.Store(first)
	s.ids = []string{first.nats.ID()}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.background.Go(func() { s.keepWritable(ctx) })
	return s, nil
}

func splitAddr(addr string) (host string, port int, err error) {
	host, portText, splitErr := net.SplitHostPort(addr)
	number, parseErr := strconv.ParseUint(portText, 10, 16)
	switch {
	case splitErr != nil || parseErr != nil:
		const advice = "set TURNPIKE_NATS_ADDR to host:port, such as 127.0.0.1:4222"
		return "", 0, fmt.Errorf("%q is not an address; %s", addr, advice)
	case number == 0:
		return host, server.RANDOM_PORT, nil
	default:
		return host, int(number), nil
	}
}

// URL returns where other processes of this host connect. It holds no token.
func (s *Server) URL() string {
	addr := *s.addr
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "nats://" + addr.String()
}

// Loopback reports whether only this host can connect.
func (s *Server) Loopback() bool { return s.addr.IP.IsLoopback() }

// InProcess returns the options with which a client of this process connects without a socket.
func (s *Server) InProcess() []nats.Option {
	return []nats.Option{nats.InProcessServer(s), s.options.Access.ownLogin()}
}

// InProcessConn implements nats.InProcessConnProvider.
func (s *Server) InProcessConn() (net.Conn, error) { return s.current.Load().nats.InProcessConn() }

// WriteFailed returns a context that ends at the first failed write, though the server may recover from that.
func (s *Server) WriteFailed() context.Context { return s.writeFailed }

// DiskFree returns the free bytes under the store, or 0 if the store's file system does not answer.
func (s *Server) DiskFree() int64 {
	free, _ := freeBytes(s.options.StoreDir)
	return free
}

func freeBytes(folder string) (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(folder, &stat); err != nil {
		return 0, err
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}

// Close returns once the store is closed and another server may open it.
func (s *Server) Close() {
	s.stop()
	s.background.Wait()
	s.current.Load().close()
}
