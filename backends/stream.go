package backends

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

const (
	defaultTurnBytes, fewestTurnBytes, mostTurnBytes = 8 << 20, 1 << 10, 64 << 20
	defaultTurnLines, fewestTurnLines, mostTurnLines = 20_000, 100, 100_000
)

// Stream takes what a driver sees during one run. It turns that into events, applies the output transforms, and
// cancels the run's context when the CLI prints too much or falls silent. Every call feeds the watchdog.
// Its methods may be called concurrently, never block, and do nothing once the run is over.
type Stream struct {
	provider string
	emit     func(turn.Event)
	abort    context.CancelCauseFunc
	rewriter *Rewriter
	limits   OutputLimits
	watchdog *watchdog
	redact   func(string) string

	mu           sync.Mutex
	closed       bool
	bytes, lines int
	inMessage    bool
	message      textFilter
	splitRune    string // the first bytes of a character that the next delta completes
	// lacking holds the reason for each MCP server that the run goes without.
	lacking map[string]string
}

func newStream(job Job, abort context.CancelCauseFunc) *Stream {
	limits := job.Provider.Config.Reliability.OutputLimits
	return &Stream{
		provider: job.Provider.Backend.ID, emit: job.Emit, abort: abort, rewriter: job.Rewriter, watchdog: startWatchdog(job, abort),
		limits: OutputLimits{
			MaxTurnRawChars: min(max(cmp.Or(limits.MaxTurnRawChars, defaultTurnBytes), fewestTurnBytes), mostTurnBytes),
			MaxTurnLines:    min(max(cmp.Or(limits.MaxTurnLines, defaultTurnLines), fewestTurnLines), mostTurnLines),
		},
	}
}

// Message ends any open assistant message and starts another.
func (s *Stream) Message() {
	s.record(0, 0, func() {
		s.endMessage()
		s.startMessage()
	})
}

// Delta adds text to the open message, and starts one if there is none. Only the text counts against the limits.
// It may be cut anywhere, even inside a character.
func (s *Stream) Delta(text string) {
	s.record(len(text), 0, func() {
		if text == "" {
			return
		}
		if !s.inMessage {
			s.startMessage()
		}
		text, s.splitRune = cutSplitRune(s.splitRune + text)
		s.sendText(turn.EventDelta, s.message.write(validUTF8(text), false))
	})
}

// Discard voids the open message, as when the CLI retries a request.
func (s *Stream) Discard() {
	s.record(0, 0, func() {
		if s.inMessage {
			s.inMessage = false
			s.send(turn.Event{Type: turn.EventDiscard})
		}
	})
}

// Thinking reports a piece of the model's reasoning, which counts like a delta.
func (s *Stream) Thinking(text string) {
	s.record(len(text), 0, func() { s.sendText(turn.EventThinking, validUTF8(text)) })
}

// Tool reports a tool call. The watchdog is suspended from its start until another status with the same ID.
func (s *Stream) Tool(tool turn.Tool) {
	s.record(0, 0, func() {
		s.watchdog.excuse("tool "+cmp.Or(tool.ID, tool.Name), tool.Status == turn.ToolStarted)
		s.send(turn.Event{Type: turn.EventTool, Tool: &tool})
	})
}

// LackServer reports that the run goes on without an MCP server, which did not connect. The turn records it as a failed
// tool, and the pool replaces the process before long, so that the server is tried again.
func (s *Stream) LackServer(name, reason string) {
	reason = s.redact(reason)
	s.record(0, 0, func() {
		if _, told := s.lacking[name]; told {
			return
		}
		s.lacking = mapOver(s.lacking, map[string]string{name: reason})
		s.send(turn.Event{Type: turn.EventTool, Tool: &turn.Tool{Name: "mcp:" + name, Status: turn.ToolFailed}})
		s.sendText(turn.EventStatus, fmt.Sprintf("going on without MCP server %s: %.400s; repair it, or disable it in mcp.servers or the workspace's .mcp.json",
			name, validUTF8(reason)))
	})
}

func (s *Stream) lackedServers() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lacking
}

// Compacting suspends the watchdog while the CLI compacts its session.
func (s *Stream) Compacting(active bool) { s.watchdog.excuse("compaction", active) }

// Line counts a stdout line that is not a token delta against the limits.
func (s *Stream) Line(bytes int) { s.record(bytes, 1, func() {}) }

// Alive only feeds the watchdog.
func (s *Stream) Alive() { s.watchdog.feed() }

// record counts output, and runs then unless that passed a limit or the run is over.
func (s *Stream) record(bytes, lines int, then func()) {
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
		then()
	}
}

func (s *Stream) overflow(limit int, unit, setting string, most int) {
	s.closed = true
	s.abort(Killed(turn.ClassFormat, "%s printed more than %d %s in one turn; its reliability.outputLimits.%s allows up to %d",
		s.provider, limit, unit, setting, most))
}

func (s *Stream) startMessage() {
	s.inMessage, s.message, s.splitRune = true, s.rewriter.newFilter(), ""
	s.send(turn.Event{Type: turn.EventMessage})
}

func (s *Stream) endMessage() {
	if s.inMessage {
		s.inMessage = false
		s.sendText(turn.EventDelta, s.message.write(validUTF8(s.splitRune), true))
	}
}

func (s *Stream) sendText(kind turn.EventType, text string) {
	if text != "" {
		s.send(turn.Event{Type: kind, Text: text})
	}
}

func (s *Stream) send(event turn.Event) {
	if s.emit != nil {
		s.emit(event)
	}
}

// finish releases the text that was held back, after a successful run.
// The limit binds the answer also when the driver counted none of it.
func (s *Stream) finish(answerBytes int) {
	s.mu.Lock()
	s.bytes = max(s.bytes, answerBytes)
	s.mu.Unlock()
	s.record(0, 0, s.endMessage)
}

func (s *Stream) close() {
	s.watchdog.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func cutSplitRune(text string) (whole, rest string) {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if !utf8.FullRuneInString(text[at:]) {
			return text[:at], text[at:]
		}
	}
	return text, ""
}

// validUTF8 replaces each bad byte, not each run of them, so that the result is the same wherever the text is cut.
func validUTF8(text string) string {
	return strings.Map(func(r rune) rune { return r }, text)
}
