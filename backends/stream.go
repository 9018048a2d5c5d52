package backends

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// These are the default, the least and the most that reliability.outputLimits can set.
const (
	defaultTurnBytes, fewestTurnBytes, mostTurnBytes = 8 << 20, 1 << 10, 64 << 20
	defaultTurnLines, fewestTurnLines, mostTurnLines = 20_000, 100, 100_000
)

// Stream takes what a driver sees during one run, and turns it into the turn's events and its answer. It applies the
// output transforms, and cancels the run's context when the CLI prints too much or is silent for too long. Every call
// that reports output counts as a sign of life.
//
// An answer is made of messages. The one that Delta adds to is called the open message.
//
// The methods may be called concurrently, never block, and do nothing once the run is over.
type Stream struct {
	provider  string
	resumed   bool
	emit      func(turn.Event)
	abort     context.CancelCauseFunc
	newFilter func() TextFilter
	limits    OutputLimits
	watchdog  *watchdog
	redact    func(string) string
	permit    func(context.Context, Action) Decision

	mu           sync.Mutex
	closed       bool
	bytes, lines int

	// said holds all messages as the driver gave them, before any transform. The open one starts at messageAt.
	said      strings.Builder
	messageAt int
	filter    TextFilter
	cutoff    cutoff
	splitRune string // the first bytes of a character that the next delta completes
	// answer builds the text from the events, as a client does. So the stored text cannot differ from the streamed.
	answer turn.Printer

	openTools        map[string]turn.Tool
	allToolsReported bool
	usage            turn.Usage
	// lacking holds the reason for each MCP server that the run goes without.
	lacking map[string]string
}

// StreamOptions configure a Stream. The worker makes one for each run, so a plugin needs this only in its tests.
type StreamOptions struct {
	// Provider is the backend's id, for messages.
	Provider    string
	Reliability Reliability
	// Resumed and Timeout describe the run, and decide how long it may be silent.
	Resumed bool
	Timeout time.Duration
	// Abort cancels the run's context.
	Abort context.CancelCauseFunc
	// Emit, if set, receives the events.
	Emit func(turn.Event)
	// NewFilter, if set, returns the filter for one message.
	NewFilter func() TextFilter
	// Redact, if set, hides the secrets in a text.
	Redact func(string) string
	// Stop and MaxTokens, if set, end the answer early: see Stream.Cut.
	Stop      []string
	MaxTokens int
	// Permit, if set, answers Stream.Permit. Without it, every call that needs permission is denied.
	Permit func(context.Context, Action) Decision
}

// TextFilter changes one message as it arrives. Write takes valid UTF-8, and returns the text that no later input can
// change.
type TextFilter interface {
	Write(text string, last bool) string
}

type noFilter struct{}

func (noFilter) Write(text string, _ bool) string { return text }

// NewStream starts the watchdog of a run. Call Close when the run is over.
func NewStream(options StreamOptions) *Stream {
	s := &Stream{
		provider:  options.Provider,
		resumed:   options.Resumed,
		emit:      options.Emit,
		abort:     options.Abort,
		newFilter: options.NewFilter,
		limits:    options.Reliability.OutputLimits.effective(),
		watchdog:  startWatchdog(options),
		redact:    options.Redact,
		permit:    options.Permit,
		cutoff:    cutoff{stop: options.Stop, maxTokens: options.MaxTokens},
		openTools: map[string]turn.Tool{},
	}
	if s.newFilter == nil {
		s.newFilter = func() TextFilter { return noFilter{} }
	}
	if s.redact == nil {
		s.redact = func(text string) string { return text }
	}
	return s
}

// effective fills in the defaults, and brings each limit into its allowed range.
func (l OutputLimits) effective() OutputLimits {
	return OutputLimits{
		MaxTurnRawChars: min(max(cmp.Or(l.MaxTurnRawChars, defaultTurnBytes), fewestTurnBytes), mostTurnBytes),
		MaxTurnLines:    min(max(cmp.Or(l.MaxTurnLines, defaultTurnLines), fewestTurnLines), mostTurnLines),
	}
}

// Resumed reports whether the run continues a session, whose earlier text an error message may then quote.
func (s *Stream) Resumed() bool { return s.resumed }

// Thinking reports a piece of the model's reasoning. It counts against the output limits, but is not in the answer.
func (s *Stream) Thinking(text string) {
	s.record(len(text), 0, func() { s.sendText(turn.EventThinking, validUTF8(text)) })
}

// Usage reports all tokens that the run has used so far. They are counted if the run fails or is cancelled, and so has
// no Result.
func (s *Stream) Usage(soFar turn.Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage = cmp.Or(soFar, s.usage)
}

// Compacting pauses the watchdog while the CLI compacts its session.
func (s *Stream) Compacting(active bool) { s.Waiting("compaction", active) }

// Waiting starts or ends a wait that is not the CLI's fault. The watchdog is paused while any such wait lasts.
func (s *Stream) Waiting(reason string, active bool) { s.watchdog.pause(reason, active) }

// Line counts a line of stdout against the output limits. Call it for each line that does not go to Delta or Thinking.
func (s *Stream) Line(bytes int) { s.record(bytes, 1, func() {}) }

// Alive tells the watchdog that the CLI is still working, and counts nothing against the output limits.
func (s *Stream) Alive() { s.watchdog.feed() }

// record counts output against the limits. It then calls apply under the lock, unless a limit has been passed or the
// run is over.
func (s *Stream) record(bytes, lines int, apply func()) {
	s.watchdog.feed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes += bytes
	s.lines += lines
	switch {
	case s.closed:
	case s.bytes > s.limits.MaxTurnRawChars:
		s.overflow(s.limits.MaxTurnRawChars, "bytes", "maxTurnRawChars", mostTurnBytes)
	case s.lines > s.limits.MaxTurnLines:
		s.overflow(s.limits.MaxTurnLines, "lines", "maxTurnLines", mostTurnLines)
	default:
		apply()
	}
}

func (s *Stream) overflow(limit int, unit, setting string, most int) {
	s.closed = true
	s.abort(Killed(turn.ClassFormat,
		"%s printed more than %d %s in one turn; its reliability.outputLimits.%s allows up to %d",
		s.provider, limit, unit, setting, most))
}

func (s *Stream) sendText(kind turn.EventType, text string) {
	if text != "" {
		s.send(turn.Event{Type: kind, Text: text})
	}
}

func (s *Stream) send(event turn.Event) {
	s.answer.Print(event)
	if s.emit != nil {
		s.emit(event)
	}
}

// Close stops the watchdog, and makes every later call do nothing.
func (s *Stream) Close() {
	s.watchdog.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
