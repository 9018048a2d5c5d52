package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func freeOptions(t *testing.T) Options {
	return Options{Addr: "127.0.0.1:0", StoreDir: filepath.Join(t.TempDir(), "store"), Access: Access{Token: "secret"}}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func start(t *testing.T, options Options) *Server {
	t.Helper()
	server := must(Start(options))(t)
	t.Cleanup(server.Close)
	return server
}

func openJetStream(t *testing.T, server *Server) natsjs.JetStream {
	t.Helper()
	conn := must(nats.Connect("", server.InProcess()...))(t)
	t.Cleanup(conn.Close)
	return must(natsjs.New(conn))(t)
}

func TestOnlyTheTokenOpensTheServer(t *testing.T) {
	t.Parallel()
	server := start(t, freeOptions(t))
	for _, token := range []string{"", "guess"} {
		if _, err := nats.Connect(server.URL(), nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token %q: %v", token, err)
		}
	}
	must(nats.Connect(server.URL(), nats.Token("secret")))(t).Close()
	if !server.Loopback() || strings.Contains(server.URL(), "secret") {
		t.Errorf("the URL is %s, and loopback is %v", server.URL(), server.Loopback())
	}
}

func TestSyncedWritesOutliveTheServer(t *testing.T) {
	t.Parallel()
	options := freeOptions(t)
	first := start(t, options)
	if !first.current.Load().nats.JetStreamConfig().SyncAlways {
		t.Error("the server does not sync every write")
	}
	free := first.DiskFree()
	if free <= 0 {
		t.Fatalf("%d bytes are free", free)
	}
	js := openJetStream(t, first)
	must(js.CreateStream(t.Context(), natsjs.StreamConfig{Name: "kept", MaxBytes: 2 * free}))(t)
	must(js.Publish(t.Context(), "kept", []byte("hello")))(t)
	first.Close()

	stream := must(openJetStream(t, start(t, options)).Stream(t.Context(), "kept"))(t)
	if message := must(stream.GetMsg(t.Context(), 1))(t); string(message.Data) != "hello" {
		t.Errorf("read back %q", message.Data)
	}
}

func TestStartSaysWhatToFix(t *testing.T) {
	t.Parallel()
	busy := strings.TrimPrefix(start(t, freeOptions(t)).URL(), "nats://")
	for want, spoil := range map[string]func(*Options) error{
		"TURNPIKE_NATS_ADDR to a free address": func(o *Options) error { o.Addr = busy; return nil },
		"TURNPIKE_NATS_ADDR to host:port":      func(o *Options) error { o.Addr = "4222"; return nil },
		"TURNPIKE_NATS_TOKEN":                  func(o *Options) error { o.Access.Token = ""; return nil },
		"check the folder":                     func(o *Options) error { return os.WriteFile(o.StoreDir, nil, 0o600) },
	} {
		options := freeOptions(t)
		if err := spoil(&options); err != nil {
			t.Fatal(err)
		}
		if _, err := Start(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
