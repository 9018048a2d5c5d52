// Package settings reads the TURNPIKE_* environment variables, which say where a process runs and how much it does, and
// derives from them the process's logger, NATS options and tokens. What to run is in package config.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"

	"github.com/turnpike/turnpike/internal/invite"
	"github.com/turnpike/turnpike/turn"
)

// Prefix starts the name of every setting.
const Prefix = "TURNPIKE_"

// DefaultRetention is how long a store keeps an idle conversation unless a service says otherwise.
const DefaultRetention = 720 * time.Hour

// Settings holds the values of the variables, which docs/configuration.md describes. A number or duration must be above
// 0 unless its tag allows 0.
type Settings struct {
	// Config is the path of the config file, or empty if there is none.
	Config  string `envconfig:"TURNPIKE_CONFIG"`
	DataDir string `envconfig:"TURNPIKE_DATA_DIR"`

	// Join is nil unless TURNPIKE_JOIN is set, which then also gives NATSURL and Namespace.
	Join *invite.Join `ignored:"true"`
	// NATSURL is empty for the embedded server, which listens on NATSAddr.
	NATSURL   string `envconfig:"TURNPIKE_NATS_URL"`
	NATSCreds string `envconfig:"TURNPIKE_NATS_CREDS"`
	NATSToken string `envconfig:"TURNPIKE_NATS_TOKEN"`
	NATSCA    string `envconfig:"TURNPIKE_NATS_CA"`
	NATSCert  string `envconfig:"TURNPIKE_NATS_CERT"`
	NATSKey   string `envconfig:"TURNPIKE_NATS_KEY"`
	NATSAddr  string `envconfig:"TURNPIKE_NATS_ADDR"`
	Namespace string `envconfig:"TURNPIKE_NAMESPACE"`
	// Replicas of 0 means 3 on a cluster, and otherwise 1.
	Replicas int `envconfig:"TURNPIKE_REPLICAS" zero:"allowed"`

	HTTPAddr  string `envconfig:"TURNPIKE_HTTP_ADDR"`
	HTTPToken string `envconfig:"TURNPIKE_HTTP_TOKEN"`
	// HTTPOrigins holds each origin as a browser sends it, or just "*".
	HTTPOrigins []string `envconfig:"TURNPIKE_HTTP_ORIGINS"`

	WorkerSlots int    `envconfig:"TURNPIKE_WORKER_SLOTS"`
	WorkerName  string `envconfig:"TURNPIKE_WORKER_NAME"`
	// WorkerBackends holds lower-case provider ids. Empty means all that the host has.
	WorkerBackends []string      `envconfig:"TURNPIKE_WORKER_BACKENDS"`
	WarmProcesses  int           `envconfig:"TURNPIKE_WARM_PROCESSES" zero:"allowed"`
	WarmIdle       time.Duration `envconfig:"TURNPIKE_WARM_IDLE"`

	// ApprovalWait is how long a tool call waits for a person before it is denied.
	ApprovalWait time.Duration `envconfig:"TURNPIKE_APPROVAL_WAIT"`

	Lease     time.Duration `envconfig:"TURNPIKE_LEASE"`
	Drain     time.Duration `envconfig:"TURNPIKE_DRAIN" zero:"allowed"`
	Retention time.Duration `envconfig:"TURNPIKE_RETENTION"`
	// RetentionGiven says that Retention was set by its variable, and is not the default.
	RetentionGiven bool `ignored:"true"`

	LogLevel string `envconfig:"TURNPIKE_LOG_LEVEL"`
	// LogFormat is console or json. Empty means console on a terminal.
	LogFormat   string `envconfig:"TURNPIKE_LOG_FORMAT"`
	MetricsAddr string `envconfig:"TURNPIKE_METRICS_ADDR"`

	// Limits is read separately, because envconfig would prefix its variables with the name of this field.
	Limits turn.Limits `ignored:"true"`
}

// Load reads the environment over the defaults. An empty variable counts as unset.
func Load() (Settings, error) {
	s := Settings{
		NATSAddr: "127.0.0.1:4222", Namespace: turn.DefaultNamespace, HTTPAddr: "127.0.0.1:8484",
		WorkerSlots: 8, WarmProcesses: 16, WarmIdle: 10 * time.Minute, ApprovalWait: 10 * time.Minute,
		Lease: 30 * time.Second, Drain: 5 * time.Minute, Retention: DefaultRetention,
		LogLevel: "info", Limits: turn.DefaultLimits(),
	}
	unsetEmptyVariables()
	if err := cmp.Or(readVariables(&s), readVariables(&s.Limits)); err != nil {
		return Settings{}, err
	}
	s.RetentionGiven = os.Getenv("TURNPIKE_RETENTION") != ""
	s.LogLevel, s.LogFormat = strings.ToLower(s.LogLevel), strings.ToLower(s.LogFormat)
	s.WorkerBackends = strings.Fields(strings.ToLower(strings.Join(s.WorkerBackends, " ")))
	if err := cmp.Or(s.readJoin(), s.readOrigins(), s.fillFromHost()); err != nil {
		return Settings{}, err
	}
	return s, s.check()
}

// unsetEmptyVariables removes the empty settings from the environment, because envconfig would take them as values.
func unsetEmptyVariables() {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, Prefix) && value == "" {
			os.Unsetenv(name)
		}
	}
}

// readVariables fills a struct from the variables that its tags name. The tags hold full names, because envconfig,
// if given a prefix, would read a stray NATS_URL when TURNPIKE_NATS_URL is unset.
func readVariables[T Settings | turn.Limits](target *T) error {
	err := envconfig.Process("", target)
	if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
		wanted := "a whole number"
		if bad.TypeName == "time.Duration" {
			wanted = "a duration with its unit, such as 30s, 5m or 720h"
		}
		return fmt.Errorf("%s is %q; give %s", bad.KeyName, bad.Value, wanted)
	} else if err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(*target).Fields() {
		least := int64(1)
		if field.Tag.Get("zero") == "allowed" {
			least = 0
		}
		if value.CanInt() && value.Int() < least {
			name := field.Tag.Get("envconfig")
			return fmt.Errorf("%s is %q; give a value above 0", name, os.Getenv(name))
		}
	}
	return nil
}

// fillFromHost sets the defaults that depend on the host and the user, and makes the paths absolute,
// since children run in other folders.
func (s *Settings) fillFromHost() (err error) {
	if s.WorkerName == "" {
		if s.WorkerName, err = os.Hostname(); err != nil {
			return fmt.Errorf("read the host name: %w; set TURNPIKE_WORKER_NAME", err)
		}
	}
	if s.DataDir == "" {
		s.DataDir = "~/.local/state/turnpike"
		if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
			s.DataDir = filepath.Join(state, "turnpike")
		}
	}
	if s.DataDir, err = AbsolutePath(s.DataDir, ""); err != nil {
		return fmt.Errorf("find the data folder: %w; set TURNPIKE_DATA_DIR to a full path", err)
	}
	if s.Config != "" {
		if s.Config, err = AbsolutePath(s.Config, ""); err != nil {
			return fmt.Errorf("find the config file: %w; set TURNPIKE_CONFIG to a full path", err)
		}
	} else {
		path := DefaultConfig()
		// Lstat finds a broken link too, so that it is reported and not taken to mean that there is no config.
		if _, err := os.Lstat(path); err == nil {
			s.Config = path
		}
	}
	return nil
}

// AbsolutePath resolves a path that starts with ~ or is relative to base. An empty base is the current folder.
func AbsolutePath(path, base string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}

var namespacePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$`)

func (s Settings) check() error {
	const mostReplicas = 5
	tokenErr := CheckToken(s.HTTPToken)
	switch {
	case !namespacePattern.MatchString(s.Namespace):
		return fmt.Errorf("TURNPIKE_NAMESPACE is %q; give 1 to 32 letters, digits, _ and -, "+
			"starting with a letter or digit", s.Namespace)
	case s.Lease < time.Second:
		return fmt.Errorf("TURNPIKE_LEASE is %s; give at least 1s", s.Lease)
	case s.Replicas > mostReplicas:
		return fmt.Errorf("TURNPIKE_REPLICAS is %d; JetStream keeps at most %d", s.Replicas, mostReplicas)
	case (s.NATSCert == "") != (s.NATSKey == ""):
		return errors.New("TURNPIKE_NATS_CERT and TURNPIKE_NATS_KEY go together; set both or neither")
	case s.NATSURL == "" && s.NATSCreds+s.NATSCA+s.NATSCert != "":
		return errors.New("TURNPIKE_NATS_CREDS, _CA and _CERT are for an external server; set TURNPIKE_NATS_URL too")
	case s.HTTPToken != "" && tokenErr != nil:
		return fmt.Errorf("TURNPIKE_HTTP_TOKEN %w", tokenErr)
	case !slices.Contains(logLevels, s.LogLevel):
		return fmt.Errorf("TURNPIKE_LOG_LEVEL is %q; give one of %s", s.LogLevel, strings.Join(logLevels, ", "))
	case !slices.Contains([]string{"", "console", "json"}, s.LogFormat):
		return fmt.Errorf("TURNPIKE_LOG_FORMAT is %q; give console or json", s.LogFormat)
	}
	return errors.Join(checkAddress("NATS_ADDR", s.NATSAddr), checkAddress("HTTP_ADDR", s.HTTPAddr),
		checkAddress("METRICS_ADDR", s.MetricsAddr))
}

func checkAddress(name, address string) error {
	if address == "" {
		return nil
	}
	_, port, splitErr := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); splitErr != nil || portErr != nil {
		return fmt.Errorf("%s%s is %q; give host:port, such as 127.0.0.1:9000", Prefix, name, address)
	}
	return nil
}
