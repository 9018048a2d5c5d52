package output

import (
	"bytes"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output/terminal"
	"github.com/turnpike/turnpike/backends/internal/bytelist"
	"github.com/turnpike/turnpike/turn"
)

const (
	byteOrderMark = "\ufeff"
	longestLine   = 64 << 20
)

// lineParser is a Parser that is fed whole lines, and so never holds any back.
type lineParser interface {
	Feed(line []byte, stream *backends.Stream) (closed bool)
	ReportedSuccess() bool
	Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error)
	ShowsWork(stream *backends.Stream) bool
}

// lineSplitter makes a Parser of a lineParser, by cutting stdout into lines.
type lineSplitter struct {
	parser lineParser
	// partial is the start of a line whose newline has not arrived.
	partial bytelist.List
	// paused says that Pause has looked at partial, and nothing has arrived since.
	paused bool
	closed bool
}

func (s *lineSplitter) Feed(piece []byte, stream *backends.Stream) bool {
	stream.Alive()
	s.paused = false
	for line := range bytes.Lines(piece) {
		if s.closed {
			break
		}
		s.partial.Add(line)
		if s.partial.Len() > longestLine {
			s.closed = true
		} else if bytes.HasSuffix(line, []byte("\n")) {
			s.endLine(stream)
		}
	}
	return s.closed
}

func (s *lineSplitter) endLine(stream *backends.Stream) {
	line := s.partial.Join()
	s.partial.Clear()
	s.closed = s.parser.Feed(line, stream)
}

// Undecided is true of a record that lacks only its newline. A CLI may print its last record so, and then linger.
func (s *lineSplitter) Undecided() bool { return !s.paused && s.partial.EndsWith('}') }

func (s *lineSplitter) Pause(stream *backends.Stream) bool {
	s.paused = true
	if line := s.partial.Join(); string(line) == "}" || isRecord(line) {
		s.endLine(stream)
	}
	return s.closed
}

func (s *lineSplitter) Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error) {
	if s.partial.Len() > longestLine {
		return backends.Result{}, backends.Killed(turn.ClassFormat,
			"a line of the CLI's output is longer than %d MiB", longestLine>>20)
	}
	if s.partial.Len() > 0 {
		s.endLine(stream)
	}
	return s.parser.Answer(stream, exitedWell)
}

func (s *lineSplitter) ReportedSuccess() bool { return s.parser.ReportedSuccess() }

func (s *lineSplitter) ShowsWork(stream *backends.Stream) bool { return s.parser.ShowsWork(stream) }

// shownLine returns a line as a terminal would show it. A line without terminal codes is returned as it is, for speed.
func shownLine(line []byte) []byte {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	text := bytes.TrimRight(line, "\r\n")
	if bytes.IndexByte(text, '\r') < 0 && bytes.IndexByte(text, '\x1b') < 0 {
		return line
	}
	// A record that is drawn over a longer spinner would otherwise have the rest of the spinner stuck to it.
	if lastReturn := bytes.LastIndexByte(text, '\r'); lastReturn >= 0 && isRecord(line[lastReturn+1:]) {
		return line[lastReturn+1:]
	}
	return []byte(terminal.Render(line))
}
