package testfleet

import (
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// Streams reaches a fleet's JetStream streams directly, without Turnpike's own code. Its methods end the test on an
// error.
type Streams struct {
	t       testing.TB
	connect func(...nats.Option) *nats.Conn
}

// NewStreams returns a handle that connects anew for each call, since the server may have moved since the last one.
func NewStreams(t testing.TB, connect func(...nats.Option) *nats.Conn) Streams {
	return Streams{t: t, connect: connect}
}

// JetStream returns the JetStream API on a connection of its own.
func (s Streams) JetStream() natsjs.JetStream {
	s.t.Helper()
	api, err := natsjs.New(s.connect())
	check.Must(s.t, err)
	return api
}

// Get returns a stream by its name, such as "turnpike_turns".
func (s Streams) Get(name string) natsjs.Stream {
	s.t.Helper()
	stream, err := s.JetStream().Stream(check.Context(s.t), name)
	check.Must(s.t, err)
	return stream
}

// Count returns how many messages the streams hold together.
func (s Streams) Count(names ...string) (messages uint64) {
	s.t.Helper()
	api := s.JetStream()
	defer api.Conn().Close()
	for _, name := range names {
		stream, err := api.Stream(check.Context(s.t), name)
		check.Must(s.t, err)
		messages += stream.CachedInfo().State.Msgs
	}
	return messages
}
