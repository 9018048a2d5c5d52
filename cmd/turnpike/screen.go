package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/term"
)

// screen prints all that a command prints. It escapes control characters, so that no text from a model or a user can
// act on the terminal.
type screen struct {
	out, progress io.Writer
	// terminal says that out is a terminal.
	terminal bool
	// together says that out and progress go to the same place, so that their lines can run into each other.
	together bool

	mutex     sync.Mutex
	midLine   bool // whether the answer so far ends without a newline
	prompting bool // whether progress ends with a prompt that has no answer yet
	writeErr  error
}

func newScreen(out, progress *os.File) *screen {
	outInfo, outErr := out.Stat()
	progressInfo, progressErr := progress.Stat()
	return &screen{
		out: out, progress: progress, terminal: term.IsTerminal(int(out.Fd())),
		together: outErr == nil && progressErr == nil && os.SameFile(outInfo, progressInfo),
	}
}

// answer prints a piece of a model's answer, byte for byte unless it goes to a terminal.
func (s *screen) answer(text string) {
	if s.terminal {
		text = escapeControls(text)
	}
	s.write(text)
}

// endAnswer ends the answer's last line on a terminal, so that the shell's prompt starts on a new one.
func (s *screen) endAnswer() {
	if s.terminal {
		s.endLine()
	}
}

// endLine ends the last line on stdout, unless it has its end.
func (s *screen) endLine() {
	s.mutex.Lock()
	unfinished := s.midLine
	s.mutex.Unlock()
	if unfinished {
		s.write("\n")
	}
}

// printf prints a line on stdout.
func (s *screen) printf(format string, args ...any) {
	s.write(escapeControls(fmt.Sprintf(format, args...)) + "\n")
}

// sayf prints a line of progress on stderr.
func (s *screen) sayf(format string, args ...any) {
	s.say(fmt.Sprintf(format, args...)+"\n", false)
}

// prompt prints a question on stderr, and leaves its last line open for the answer.
func (s *screen) prompt(text string) { s.say(text, true) }

// endQuestion notes that the prompt's line was ended by its answer.
func (s *screen) endQuestion() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.prompting = false
}

func (s *screen) say(text string, prompting bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	text = escapeControls(text)
	if s.prompting || s.together && s.midLine {
		text = "\n" + text
		s.midLine = s.midLine && !s.together
	}
	s.prompting = prompting
	fmt.Fprint(s.progress, text)
}

// printJSON prints a value on one line.
func (s *screen) printJSON(value any) {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // Every value is one of our own types, most of them decoded from JSON.
	}
	s.write(escapeControls(line.String()))
}

// printTable prints rows in aligned columns. Put free text in the last column, because a cell's width is counted in
// runes, and some runes are wider than others.
func (s *screen) printTable(rows [][]string) {
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for index, cell := range row {
			cells[index] = oneLine(cell)
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	aligned.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	s.write(trimmed.String())
}

func (s *screen) write(text string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if text == "" || s.writeErr != nil {
		return
	}
	if _, err := io.WriteString(s.out, text); err != nil {
		s.writeErr = fmt.Errorf("print the output: %w", err)
	}
	s.midLine = !strings.HasSuffix(text, "\n")
}

// broken reports whether stdout takes no more output.
func (s *screen) broken() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.writeErr != nil
}

func (s *screen) takeWriteError() (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err, s.writeErr = s.writeErr, nil
	return err
}
