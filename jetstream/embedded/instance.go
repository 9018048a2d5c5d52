package embedded

import (
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
)

// instance is one NATS server on the store. A Server replaces its instance after a failed write.
type instance struct {
	nats *server.Server
	log  *failureLog
}

// openInstance recovers the store. The instance takes connections only from this process until listen is called.
func openInstance(options Options, host string, port int) (*instance, error) {
	config := &server.Options{
		ServerName: "turnpike", Host: host, Port: port, NoSigs: true, DontListen: true,
		JetStream: true, StoreDir: options.StoreDir, SyncAlways: !options.Unsynced,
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
	options.Access.acceptTLS(config)
	log := &failureLog{serverLog: &serverLog{log: options.Log.With().Str("part", "nats").Logger()}}
	inner.SetLogger(log, false, false)
	inner.Start()

	// NATS starts without a stream that it could not write to while recovering it. That must not pass for a start.
	if failure := log.failure.Load(); failure != nil {
		inner.Shutdown()
		return nil, fmt.Errorf("start the embedded NATS server: %s: %w", *failure, ErrUnwritable)
	}
	if fatal := log.lastFatal(); fatal != "" {
		inner.Shutdown()
		return nil, fmt.Errorf("start the embedded NATS server: %s; check the folder %s", fatal, options.StoreDir)
	}
	return &instance{nats: inner, log: log}, nil
}

// listen lets other processes connect, and returns where.
func (i *instance) listen() (*net.TCPAddr, error) {
	i.nats.AcceptLoop(make(chan struct{})) // It returns once it listens, or has failed to.
	addr, listening := i.nats.Addr().(*net.TCPAddr)
	if !listening {
		const advice = "set TURNPIKE_NATS_ADDR to a free address, " +
			"or TURNPIKE_NATS_URL to use a server that already runs"
		return nil, fmt.Errorf("start the embedded NATS server: %s; %s", i.log.lastFatal(), advice)
	}
	return addr, nil
}

// failed reports whether a write has failed. NATS then stops that stream, or all of JetStream, for good.
func (i *instance) failed() bool { return i.log.failure.Load() != nil || !i.nats.JetStreamEnabled() }

// close returns once the store is closed. It may be called twice.
func (i *instance) close() {
	// Stopping JetStream first saves 50 ms. Shutdown would spend them warning open pulls, whose connections it then
	// closes anyway.
	if err := i.nats.ShutdownJetStream(); err != nil {
		i.log.Warnf("stop JetStream: %v", err)
	}
	i.nats.Shutdown()
	i.nats.WaitForShutdown()
}

// failureLog passes the server's log on, and keeps the first line that reports a failed write. The log is the only
// place where the server reports all of them: its health check misses a failed removal.
type failureLog struct {
	*serverLog
	failure atomic.Pointer[string]
}

func (l *failureLog) Warnf(format string, args ...any) {
	l.inspect(fmt.Sprintf(format, args...))
	l.serverLog.Warnf(format, args...)
}

func (l *failureLog) Errorf(format string, args ...any) {
	l.inspect(fmt.Sprintf(format, args...))
	l.serverLog.Errorf(format, args...)
}

func (l *failureLog) inspect(line string) {
	for _, sign := range []string{"critical write error", syscall.ENOSPC.Error(), syscall.EDQUOT.Error()} {
		if strings.Contains(strings.ToLower(line), sign) {
			l.failure.CompareAndSwap(nil, &line)
		}
	}
}
