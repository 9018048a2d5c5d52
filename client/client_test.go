package client_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

func TestALargeRequestAndALargeAnswerArriveWhole(t *testing.T) {
	t.Parallel()
	options := shouting()
	options.Settings = func(s *settings.Settings) { s.Limits.MessageBytes = 4 * turn.PieceBytes }
	operator := testfleet.Serve(t, options).Operator()
	var message strings.Builder
	for index := 0; message.Len() < 2*turn.PieceBytes; index++ {
		fmt.Fprintf(&message, "-word%d", index)
	}
	answer := operator.Ask(turn.Request{Message: message.String()})
	if answer.Text != strings.ToUpper(message.String()) {
		t.Errorf("the answer has %d bytes, for %d asked", len(answer.Text), message.Len())
	}
}

func TestAWatcherOutlastsItsDispatcher(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	first := fleet.Dispatcher()
	fleet.Worker("worker")
	ctx := check.Context(t)
	_, watcher, err := fleet.Operator().Client.Stream(ctx, turn.Request{Model: "stub-cli/m", Message: "GATE:go"})
	check.Must(t, err)
	defer watcher.Close()
	fleet.Stub.Started("GATE:go", 1)
	first.Stop()
	fleet.Dispatcher()
	fleet.Stub.Open("go")

	var printer turn.Printer
	var printed string
	for {
		event, err := watcher.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		check.Must(t, err)
		text, _ := printer.Print(event)
		printed += text
	}
	check.Equal(t, printed, "echo: GATE:go")
}

func TestACallWithNoDispatcherSaysToStartOne(t *testing.T) {
	t.Parallel()
	api, err := client.New(testfleet.New(t, testfleet.Options{}).Connect(), client.Options{Namespace: "elsewhere"})
	check.Must(t, err)
	_, err = api.Models(check.Context(t))
	check.Mentions(t, err, `"elsewhere"`, "start one")
	check.Equal(t, turn.AsRefusal(err).Code, turn.CodeUnavailable)
}
