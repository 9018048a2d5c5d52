// Package embedded runs a NATS server with JetStream inside the process, for a Turnpike on one host.
package embedded

import (
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// Options says where a server listens and stores. Only Log may be left out.
type Options struct {
	// Addr is host:port. Port 0 picks a free one.
	Addr string
	// StoreDir is created if it is missing. The caller must make sure that no other server uses it.
	StoreDir string
	Access   Access
	Log      zerolog.Logger
}

// Server is a running NATS server that syncs every write. It handles no signals.
type Server struct {
	nats    *server.Server
	options Options
	addr    *net.TCPAddr
}

// Start returns once the store is recovered and the server takes connections.
func Start(options Options) (*Server, error) {
	host, port, err := splitAddr(options.Addr)
	if err != nil {
		return nil, err
	}
	config := &server.Options{
		ServerName: "turnpike", Host: host, Port: port, NoSigs: true,
		JetStream: true, StoreDir: options.StoreDir, SyncAlways: true,
		// By default the server limits its store by the disk space that is free at its start, and refuses streams that
		// could outgrow that. This lifts the limit; dispatchers watch DiskFree instead.
		JetStreamMaxStore: math.MaxInt64 / 4,
	}
	if err := options.Access.apply(config); err != nil {
		return nil, err
	}
	inner, err := server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	log := &serverLog{log: options.Log.With().Str("part", "nats").Logger()}
	inner.SetLogger(log, false, false)
	inner.Start()

	addr, listening := inner.Addr().(*net.TCPAddr)
	if !listening {
		advice := "check the folder " + options.StoreDir
		if strings.HasPrefix(log.lastFatal(), "Error listening") {
			advice = "set TURNPIKE_NATS_ADDR to a free address, or TURNPIKE_NATS_URL to use a server that already runs"
		}
		inner.Shutdown()
		return nil, fmt.Errorf("start the embedded NATS server: %s; %s", log.lastFatal(), advice)
	}
	return &Server{nats: inner, options: options, addr: addr}, nil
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
	return []nats.Option{nats.InProcessServer(s.nats), s.options.Access.ownLogin()}
}

// DiskFree returns the free bytes under the store, or 0 if the store's file system does not answer.
func (s *Server) DiskFree() int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(s.options.StoreDir, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}

// Close returns once the store is closed and another server may open it.
func (s *Server) Close() {
	// Stopping JetStream first saves 50 ms. Shutdown would spend them warning open pulls, whose connections it then
	// closes anyway.
	if err := s.nats.ShutdownJetStream(); err != nil {
		s.options.Log.Warn().Err(err).Msg("stop JetStream")
	}
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
