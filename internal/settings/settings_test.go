package settings_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// freshHome empties what Load reads, and returns the new home.
func freshHome(t *testing.T) string {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "TURNPIKE_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	return home
}

func TestSettingsIgnoreEmptyAndUnprefixedVariables(t *testing.T) {
	home := freshHome(t)
	for name, value := range map[string]string{
		"NATS_URL": "nats://stray", "MAX_IMAGES": "1", "LIMITS_TURNPIKE_MAX_IMAGES": "1", "RETENTIONGIVEN": "x",
		"TURNPIKE_LEASE": "", "TURNPIKE_WORKER_SLOTS": "", "TURNPIKE_NAMESPACE": "",
	} {
		t.Setenv(name, value)
	}
	s, err := settings.Load()
	check.Must(t, err)
	check.Equal(t, []any{s.NATSURL, s.Config, s.DataDir, s.Lease, s.WorkerSlots, s.Limits},
		[]any{"", "", home + "/.local/state/turnpike", 30 * time.Second, 8, turn.DefaultLimits()})
}

func TestSettingsComeFromTheEnvironmentAndTheUsersConfigFolder(t *testing.T) {
	freshHome(t)
	folder, err := os.UserConfigDir()
	check.Must(t, err)
	path := check.Write(t, folder, "turnpike/config.json5", "{}")
	t.Setenv("TURNPIKE_WORKER_BACKENDS", "Claude-CLI, echo-cli,")
	t.Setenv("TURNPIKE_MAX_RUN", "90s")
	t.Setenv("TURNPIKE_DRAIN", "0")
	s, err := settings.Load()
	check.Must(t, err)
	check.Equal(t, []any{s.Config, s.WorkerBackends, s.Limits.Run, s.Drain},
		[]any{path, []string{"claude-cli", "echo-cli"}, 90 * time.Second, time.Duration(0)})
}

func TestABadSettingIsNamed(t *testing.T) {
	for _, pair := range []string{
		"LEASE=30", "LEASE=500ms", "WORKER_SLOTS=many", "WORKER_SLOTS=0", "DRAIN=-1s", "MAX_IMAGES=-1",
		"NAMESPACE=a.b", "REPLICAS=7",
		"HTTP_ADDR=8484", "LOG_LEVEL=loud", "LOG_FORMAT=xml",
		"NATS_CERT=cert.pem", "NATS_CREDS=user.creds", "HTTP_TOKEN=a b",
		"HTTP_ORIGINS=example.com", "HTTP_ORIGINS=https://a.example/chat", "HTTP_ORIGINS=https://*.example",
	} {
		t.Run(pair, func(t *testing.T) {
			freshHome(t)
			name, value, _ := strings.Cut("TURNPIKE_"+pair, "=")
			t.Setenv(name, value)
			_, err := settings.Load()
			check.Mentions(t, err, name)
		})
	}
}

func TestOriginsGetTheFormThatBrowsersSend(t *testing.T) {
	freshHome(t)
	t.Setenv("TURNPIKE_HTTP_ORIGINS", "https://Chat.Example:443/, http://[::1]:3000,tauri://localhost,")
	loaded, err := settings.Load()
	check.Must(t, err)
	check.Equal(t, loaded.HTTPOrigins, []string{"https://chat.example", "http://[::1]:3000", "tauri://localhost"})
}

func TestLoggerWritesJSONAtItsLevel(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	log := settings.Settings{LogLevel: "warn"}.Logger(&out)
	log.Info().Msg("quiet")
	log.Warn().Msg("loud")
	if text := out.String(); !strings.HasPrefix(text, `{"level":"warn"`) || strings.Contains(text, "quiet") {
		t.Errorf("logged %s", text)
	}
}

func TestSimultaneousStartsAgreeOnOnePrivateToken(t *testing.T) {
	t.Parallel()
	s := settings.Settings{DataDir: filepath.Join(t.TempDir(), "data")}
	tokens := make([]string, 10)
	var starts sync.WaitGroup
	for i := range tokens {
		starts.Go(func() {
			var err error
			if tokens[i], err = s.EmbeddedToken(); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	operator, err := s.OperatorToken()
	check.Must(t, err)
	if distinct := slices.Compact(tokens); len(distinct) != 1 || len(distinct[0]) < 20 || distinct[0] == operator {
		t.Errorf("tokens %q, operator's %q", distinct, operator)
	}
	for name, mode := range map[string]os.FileMode{".": 0o700, "nats-token": 0o600, "http-token": 0o600} {
		info, err := os.Stat(filepath.Join(s.DataDir, name))
		check.Must(t, err)
		check.Equal(t, info.Mode().Perm(), mode)
	}
}

func TestAClientWaitsForTheEmbeddedServerAndFollowsItToANewPort(t *testing.T) {
	t.Parallel()
	s := settings.Settings{DataDir: t.TempDir()}
	url, options, err := s.NATS()
	check.Must(t, err)
	connected := make(chan string, 8)
	report := func(conn *nats.Conn) { connected <- conn.ConnectedServerName() }
	conn, err := nats.Connect(url, append(options, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(10*time.Millisecond), nats.ConnectHandler(report), nats.ReconnectHandler(report))...)
	check.Must(t, err)
	defer conn.Close()

	token, err := s.EmbeddedToken()
	check.Must(t, err)
	var previous *server.Server
	for _, name := range []string{"first", "second"} {
		next, err := server.NewServer(&server.Options{
			ServerName: name, Host: "127.0.0.1", Port: -1, Authorization: token, NoSigs: true,
		})
		check.Must(t, err)
		next.Start()
		defer next.Shutdown()
		check.Equal(t, next.ReadyForConnections(time.Minute), true)
		check.Must(t, os.WriteFile(s.AddressFile(), []byte(next.ClientURL()+"\n"), 0o600))
		if previous != nil {
			previous.Shutdown()
		}
		previous = next
		select {
		case got := <-connected:
			check.Equal(t, got, name)
		case <-time.After(time.Minute):
			t.Fatalf("never connected to the %s server", name)
		}
	}
}

func TestAMissingCredentialsFileNamesItsSetting(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "missing")
	_, _, err := settings.Settings{NATSURL: "nats://127.0.0.1", NATSCreds: missing}.NATS()
	check.Mentions(t, err, "TURNPIKE_NATS_CREDS")
	_, _, err = settings.Settings{NATSURL: "nats://127.0.0.1", NATSCA: missing}.NATS()
	check.Mentions(t, err, "TURNPIKE_NATS_CA")
}
