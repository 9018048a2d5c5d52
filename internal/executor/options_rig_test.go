package executor_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// stage is one conversation on a fleet whose backends give the answers that the test has lined up:
//
//   - "cli" and "cli2" are warm, keep a portable session, and take functions and PDFs;
//   - "readable" is like them, and a prelude can be made from its session's file;
//   - "plain" keeps a session on its host, takes none of the caller's options, and may have side effects;
//   - "api" takes the past as messages, with functions, schemas and PDFs.
type stage struct {
	t       *testing.T
	api     testfleet.Caller
	answers chan backends.Result
	runs    chan played
}

// These answers make the backend fail.
const (
	overflows   = "overflows"
	interrupted = "is interrupted before it knows its usage"
)

// played is a run, with the session file that it found.
type played struct {
	testfleet.Run
	session string
}

func newStage(t *testing.T, config string) *stage {
	t.Parallel()
	s := &stage{t: t, answers: make(chan backends.Result, 10), runs: make(chan played, 10)}
	cli := backends.Traits{Warm: true, Portable: true, Confined: true, Functions: true, TakesPDF: true}
	api := backends.Traits{
		TakesHistory: true, Confined: true, Functions: true, ForcesCalls: true, TakesSchema: true, TakesPDF: true,
	}
	scripted := []backends.Backend{
		testfleet.Scripted("plain", backends.Traits{}, s.script), testfleet.Scripted("api", api, s.script),
		testfleet.Scripted("cli", cli, s.script), testfleet.Scripted("cli2", cli, s.script),
		testfleet.Scripted("readable", cli, s.script),
	}
	scripted[4].ReadTranscript = func(io.Reader, int) (transcript.Past, error) {
		return transcript.Past{Summary: "a summary"}, nil
	}
	scripted[0].Defaults.SideEffects = new(true)
	scripted[1].Defaults.SessionMode = backends.SessionNone
	s.api = testfleet.Serve(t, testfleet.Options{Config: config, Backends: scripted}).Operator()
	return s
}

func (s *stage) script(ctx context.Context, run testfleet.Run) (backends.Result, error) {
	if len(s.answers) == 0 {
		return backends.Result{}, backends.Reported(turn.ClassInvalid, "no answer was lined up for %q", run.Prompt.Text)
	}
	result := <-s.answers
	result.SessionID, result.SessionFile = "s", filepath.Join(run.Launch.Dir, "session")
	session, err := os.ReadFile(result.SessionFile)
	if err != nil && run.Launch.Resume != nil {
		session, _ = os.ReadFile(run.Launch.Resume.File) // Only a portable session has a file.
	}
	s.runs <- played{Run: run, session: string(session)}
	if result.Text == overflows {
		return backends.Result{}, backends.Reported(turn.ClassContextOverflow, "the prompt is too long")
	}
	for _, word := range strings.SplitAfter(result.Text, " ") {
		run.Stream.Delta(word)
	}
	if result.Text == interrupted {
		return backends.Result{}, context.Cause(ctx)
	}
	result.Usage = turn.Usage{Input: 10, Output: 1}
	return result, os.WriteFile(result.SessionFile, fmt.Appendf(session, "%q\n", result.Text), 0o600)
}

// play runs a turn in which the backend gives exactly these answers, and returns it with its last run. It checks that
// a watcher is never told to take text back, and ends up with the turn's text.
func (s *stage) play(provider string, request turn.Request, answers ...backends.Result) (turn.Turn, played) {
	s.t.Helper()
	for _, answer := range answers {
		s.answers <- answer
	}
	request.Conversation, request.Model = cmp.Or(request.Conversation, "c"), provider+"/m"
	_, watcher, err := s.api.Client.Stream(check.Context(s.t), request)
	check.Must(s.t, err)
	defer watcher.Close()
	var printer turn.Printer
	for {
		event, err := watcher.Next(check.Context(s.t))
		check.Must(s.t, err)
		if _, voided := printer.Print(event); voided {
			s.t.Fatalf("%+v voids the text", event)
		}
		if event.Type != turn.EventDone {
			continue
		}
		check.Equal(s.t, printer.Text(), event.Turn.Text)
		check.Equal(s.t, s.api.Get(event.Turn.ID).ToolCalls, event.Turn.ToolCalls)
		check.Equal(s.t, len(s.runs), len(answers))
		var last played
		for range answers {
			last = <-s.runs
		}
		return *event.Turn, last
	}
}

func says(text string) backends.Result { return backends.Result{Text: text} }

func calls(name string, arguments ...string) (result backends.Result) {
	for _, each := range arguments {
		result.Calls = append(result.Calls, turn.ToolCall{ID: rand.Text(), Name: name, Arguments: []byte(each)})
	}
	return result
}

func resultsFor(ended turn.Turn, contents ...string) (results []turn.ToolResult) {
	for index, call := range ended.ToolCalls {
		results = append(results, turn.ToolResult{ID: call.ID, Content: contents[index]})
	}
	return results
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.1500q", part, text)
		}
	}
}

func wantFailure(t *testing.T, ended turn.Turn, class turn.Class, words string) {
	t.Helper()
	if ended.Error == nil || ended.Error.Class != class || !strings.Contains(ended.Error.Message, words) {
		t.Errorf("want %s with %q, and the turn is %s", class, words, check.Dump(ended))
	}
}
