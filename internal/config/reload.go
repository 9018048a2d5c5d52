package config

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
)

const (
	// lookEvery is how often the files are read. Reading them by their paths, unlike waiting for the system's events,
	// also sees a swapped link and a change on a network mount.
	lookEvery = 250 * time.Millisecond
	// settleTime is how long the files must stay the same before they count, since half a file may happen to parse.
	settleTime = 1500 * time.Millisecond
	// maxProblemBytes bounds a problem, which goes into every heartbeat.
	maxProblemBytes = 1000
)

// Reloader keeps a Source up to date with the config file and the files that it includes.
type Reloader struct {
	Source *Source

	path       string
	registered []backends.Backend
	check      func(*Config) error

	// mutex guards the fields below.
	mutex sync.Mutex
	// inForce describes the files of the config in force.
	inForce document.Files
	// latest is the latest reading. It is nil until there is a file.
	latest *reading
}

// reading is what the files said at one time.
type reading struct {
	files document.Files
	// config is nil if err is set.
	config *Config
	err    error
	at     time.Time
	// settled says that the reading has been put in force or refused.
	settled bool
}

// Open loads the config as Load does. With an empty path, the default file is taken up if it appears later. check may
// refuse a config, now or at a reload, that this process cannot run with.
func Open(path string, registered []backends.Backend, check func(*Config) error) (*Reloader, error) {
	first := readConfig(path, registered, document.Read)
	if first.err != nil {
		return nil, first.err
	}
	if err := check(first.config); err != nil {
		return nil, err
	}
	r := &Reloader{
		Source: NewSource(first.config), path: cmp.Or(path, settings.DefaultConfig()), registered: registered,
		check: check, inForce: first.files,
	}
	if path != "" {
		first.settled = true
		r.latest = first
	}
	return r, nil
}

// Watch reloads the config when its files have changed, and at each signal from now, until stop is called.
func (r *Reloader) Watch(now <-chan os.Signal, log zerolog.Logger) (stop func()) {
	warnOfSkipped(r.Source.Current(), log)
	ctx, cancel := context.WithCancel(context.Background())
	// A config from a pipe is read once.
	watchable := true
	for path := range r.inForce.Found {
		watchable = watchable && document.Rereadable(path)
	}
	go func() {
		ticker := time.NewTicker(lookEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-now:
				r.Reload(log)
			case <-ticker.C:
				if watchable {
					r.look(log)
				}
			}
		}
	}()
	// This does not wait, because a read from a stalled mount would keep the process from ending.
	return cancel
}

// Reload reads the files and puts them in force without delay, or else records why not.
func (r *Reloader) Reload(log zerolog.Logger) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.hasFile() {
		r.latest = r.read()
		r.settle(log)
	}
}

func (r *Reloader) look(log zerolog.Logger) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch {
	case !r.hasFile():
	case r.latest == nil || !maps.Equal(r.latest.files.Found, r.latest.files.Reread()):
		r.latest = r.read()
	case !r.latest.settled && time.Since(r.latest.at) >= settleTime:
		r.settle(log)
	}
}

// hasFile reports whether there is a file to read, or one whose absence is a fault.
func (r *Reloader) hasFile() bool {
	if len(r.inForce.Found) > 0 || r.Source.Problem() != "" {
		return true
	}
	_, err := os.Lstat(r.path)
	return err == nil
}

func (r *Reloader) read() *reading {
	// A default file that has never been in force may go again.
	if _, err := os.Lstat(r.path); err != nil && len(r.inForce.Found) == 0 {
		absent := readConfig(r.path, r.registered, document.Reread)
		absent.config, absent.err = r.Source.Current(), nil
		return absent
	}
	return readConfig(r.path, r.registered, document.Reread)
}

// settle puts the latest reading in force, or refuses it.
func (r *Reloader) settle(log zerolog.Logger) {
	latest := r.latest
	latest.settled = true
	err := cmp.Or(r.checkNotEmptied(latest.files), latest.err)
	if err == nil {
		err = r.check(latest.config)
	}
	if err == nil {
		if latest.config.Path != "" {
			r.inForce = latest.files
		}
		r.Source.set(latest.config, "")
		log.Info().Str("config", r.path).Msg("reloaded the config")
		warnOfSkipped(latest.config, log)
		return
	}
	problem := clip.Text(err.Error(), maxProblemBytes)
	if problem != r.Source.Problem() {
		r.Source.set(r.Source.Current(), problem)
		log.Error().Str("problem", problem).Msg("the config file cannot be used, so the earlier config stays in force")
	}
}

// warnOfSkipped logs the models that cannot run, since their turns go to a fallback and no attempt says why.
func warnOfSkipped(c *Config, log zerolog.Logger) {
	for _, skipped := range c.Skipped {
		log.Warn().Str("reason", skipped).Msg("a configured model cannot run")
	}
}

// checkNotEmptied refuses a file that has lost its value, which is what a failed write leaves behind.
func (r *Reloader) checkNotEmptied(files document.Files) error {
	for _, path := range files.Empty {
		if slices.Contains(r.inForce.Filled, path) {
			return fmt.Errorf("%s is empty; if it is meant to set nothing, write {} in it, or [] for a list", path)
		}
	}
	return nil
}
