package retry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	// quietFor keeps a hiccup out of the log.
	quietFor  = time.Second
	warnEvery = 15 * time.Second
)

// Reporter keeps retries from being silent. It warns of each action that goes on failing, a few times a minute, and
// says when the action works again. It is safe for concurrent use.
type Reporter struct {
	log     zerolog.Logger
	warning string
	// anyFailing lets a success skip the mutex.
	anyFailing atomic.Bool

	mutex   sync.Mutex
	failing map[string]*outage
}

type outage struct {
	since, warnAt time.Time
	warned        bool
}

// NewReporter returns a reporter whose warnings have the given message.
func NewReporter(log zerolog.Logger, warning string) *Reporter {
	return &Reporter{log: log, warning: warning, failing: map[string]*outage{}}
}

// Note records the outcome of one try. The action must come from a small, fixed set of names.
func (r *Reporter) Note(action string, err error) {
	if err == nil && !r.anyFailing.Load() {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	now := time.Now()
	current := r.failing[action]
	switch {
	case err == nil:
		if current != nil && current.warned {
			r.log.Info().Str("action", action).Stringer("after", current.length(now)).Msg("working again")
		}
		delete(r.failing, action)
	case current == nil:
		r.failing[action] = &outage{since: now, warnAt: now.Add(quietFor)}
	case !now.Before(current.warnAt):
		current.warned = true
		current.warnAt = now.Add(warnEvery)
		r.log.Warn().Err(err).Str("action", action).Stringer("for", current.length(now)).Msg(r.warning)
	}
	r.anyFailing.Store(len(r.failing) > 0)
}

// Do is the package's Do, and notes each try. It leaves a permanent error for the caller to report.
func (r *Reporter) Do(ctx context.Context, action string, call func() error) error {
	return Do(ctx, func() error {
		err := call()
		if !IsPermanent(err) && ctx.Err() == nil {
			r.Note(action, err)
		}
		return err
	})
}

func (o *outage) length(now time.Time) time.Duration { return now.Sub(o.since).Round(time.Second) }
