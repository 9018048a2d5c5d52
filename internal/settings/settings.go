package settings

import (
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

	"github.com/turnpike/turnpike/turn"
)

const SettingPrefix = "TURNPIKE_"

// DefaultRetention is how long a store keeps an idle conversation unless a service says otherwise.
const DefaultRetention = 720 * time.Hour

// Settings say where a process runs and how much it does. The tags are the variables' names, less TURNPIKE_.
type Settings struct {
	// Config is the path of the config file, or empty if there is none.
	Config  string `envconfig:"CONFIG"`
	DataDir string `envconfig:"DATA_DIR"`

	// NATSURL is empty for the embedded server, which listens on NATSAddr.
	NATSURL   string `envconfig:"NATS_URL"`
	NATSCreds string `envconfig:"NATS_CREDS"`
	NATSToken string `envconfig:"NATS_TOKEN"`
	NATSCA    string `envconfig:"NATS_CA"`
	NATSCert  string `envconfig:"NATS_CERT"`
	NATSKey   string `envconfig:"NATS_KEY"`
	NATSAddr  string `envconfig:"NATS_ADDR"`
	Namespace string `envconfig:"NAMESPACE"`
	// Replicas of 0 means 3 on a cluster, and otherwise 1.
	Replicas int `envconfig:"REPLICAS" zero:"allowed"`

	HTTPAddr  string `envconfig:"HTTP_ADDR"`
	HTTPToken string `envconfig:"HTTP_TOKEN"`

	WorkerSlots int    `envconfig:"WORKER_SLOTS"`
	WorkerName  string `envconfig:"WORKER_NAME"`
	// WorkerBackends holds lower-case provider ids. Empty means all that the host has.
	WorkerBackends []string      `envconfig:"WORKER_BACKENDS"`
	WarmProcesses  int           `envconfig:"WARM_PROCESSES" zero:"allowed"`
	WarmIdle       time.Duration `envconfig:"WARM_IDLE"`

	Lease     time.Duration `envconfig:"LEASE"`
	Drain     time.Duration `envconfig:"DRAIN" zero:"allowed"`
	Retention time.Duration `envconfig:"RETENTION"`
	// RetentionGiven says that Retention is not just the default.
	RetentionGiven bool

	LogLevel string `envconfig:"LOG_LEVEL"`
	// LogFormat is console or json. Empty means console on a terminal.
	LogFormat   string `envconfig:"LOG_FORMAT"`
	MetricsAddr string `envconfig:"METRICS_ADDR"`

	Limits turn.Limits
}

// Load reads the environment over the defaults. An empty variable counts as unset.
func Load() (Settings, error) {
	s := Settings{
		NATSAddr: "127.0.0.1:4222", Namespace: "turnpike", HTTPAddr: "127.0.0.1:8484",
		WorkerSlots: 8, WarmProcesses: 16, WarmIdle: 10 * time.Minute,
		Lease: 30 * time.Second, Drain: 5 * time.Minute, Retention: DefaultRetention,
		LogLevel: "info", Limits: turn.DefaultLimits(),
	}
	if err := readVariables(reflect.ValueOf(&s).Elem()); err != nil {
		return Settings{}, err
	}
	s.RetentionGiven = os.Getenv(SettingPrefix+"RETENTION") != ""
	s.LogLevel, s.LogFormat = strings.ToLower(s.LogLevel), strings.ToLower(s.LogFormat)
	s.WorkerBackends = strings.Fields(strings.ToLower(strings.Join(s.WorkerBackends, " ")))
	if err := s.fillFromHost(); err != nil {
		return Settings{}, err
	}
	return s, s.check()
}

// readVariables hands envconfig each variable that has a value, under its full name. Given the whole struct,
// envconfig would try to parse empty values, and would read a stray NATS_URL when TURNPIKE_NATS_URL is unset.
func readVariables(settings reflect.Value) error {
	for field, value := range settings.Fields() {
		if value.Kind() == reflect.Struct {
			if err := readVariables(value); err != nil {
				return err
			}
			continue
		}
		name := SettingPrefix + field.Tag.Get("envconfig")
		text := os.Getenv(name)
		if text == "" || name == SettingPrefix {
			continue
		}
		tag := reflect.StructTag(`envconfig:"` + name + `"`)
		alone := reflect.New(reflect.StructOf([]reflect.StructField{{Name: field.Name, Type: field.Type, Tag: tag}}))
		if err := envconfig.Process("", alone.Interface()); err != nil {
			if field.Type == reflect.TypeFor[time.Duration]() {
				return fmt.Errorf("%s is %q; give a duration with its unit, such as 30s, 5m or 720h", name, text)
			}
			return fmt.Errorf("%s is %q; give a whole number", name, text)
		}
		value.Set(alone.Elem().Field(0))
		if value.CanInt() && (value.Int() < 0 || value.Int() == 0 && field.Tag.Get("zero") == "") {
			return fmt.Errorf("%s is %q; give a value above 0", name, text)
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
	if s.DataDir, err = Absolute(s.DataDir, ""); err != nil {
		return fmt.Errorf("find the data folder: %w; set TURNPIKE_DATA_DIR to a full path", err)
	}
	if s.Config != "" {
		if s.Config, err = Absolute(s.Config, ""); err != nil {
			return fmt.Errorf("find the config file: %w; set TURNPIKE_CONFIG to a full path", err)
		}
	} else if folder, noHome := os.UserConfigDir(); noHome == nil {
		path := filepath.Join(folder, "turnpike", "config.json5")
		// Lstat, so that a broken link is reported instead of passing for no config.
		if _, absent := os.Lstat(path); absent == nil {
			s.Config = path
		}
	}
	return nil
}

// Absolute resolves a path that starts with ~ or is relative to base. An empty base is the current folder.
func Absolute(path, base string) (string, error) {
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
	switch {
	case !namespacePattern.MatchString(s.Namespace):
		return fmt.Errorf("TURNPIKE_NAMESPACE is %q; give 1 to 32 letters, digits, _ and -, starting with a letter or digit", s.Namespace)
	case s.Lease < time.Second:
		return fmt.Errorf("TURNPIKE_LEASE is %s; give at least 1s", s.Lease)
	case s.Replicas > mostReplicas:
		return fmt.Errorf("TURNPIKE_REPLICAS is %d; JetStream keeps at most %d", s.Replicas, mostReplicas)
	case (s.NATSCert == "") != (s.NATSKey == ""):
		return errors.New("TURNPIKE_NATS_CERT and TURNPIKE_NATS_KEY go together; set both or neither")
	case s.NATSURL == "" && s.NATSCreds+s.NATSCA+s.NATSCert != "":
		return errors.New("TURNPIKE_NATS_CREDS, _CA and _CERT are for an external server; set TURNPIKE_NATS_URL too")
	case s.HTTPToken != "" && !TokenPattern.MatchString(s.HTTPToken):
		return errors.New("TURNPIKE_HTTP_TOKEN " + TokenRule)
	case !slices.Contains(logLevels, s.LogLevel):
		return fmt.Errorf("TURNPIKE_LOG_LEVEL is %q; give one of %s", s.LogLevel, strings.Join(logLevels, ", "))
	case !slices.Contains([]string{"", "console", "json"}, s.LogFormat):
		return fmt.Errorf("TURNPIKE_LOG_FORMAT is %q; give console or json", s.LogFormat)
	}
	return errors.Join(checkAddress("NATS_ADDR", s.NATSAddr), checkAddress("HTTP_ADDR", s.HTTPAddr), checkAddress("METRICS_ADDR", s.MetricsAddr))
}

func checkAddress(name, address string) error {
	if address == "" {
		return nil
	}
	_, port, splitErr := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); splitErr != nil || portErr != nil {
		return fmt.Errorf("%s%s is %q; give host:port, such as 127.0.0.1:9000", SettingPrefix, name, address)
	}
	return nil
}
