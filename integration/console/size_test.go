package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func aLongConversationShowsWithoutHoles(_ *testing.T, w *world) {
	const lines = 3000
	line := strings.Repeat("**word** ", 8) + "\n"
	w.script("brief", backends.Traits{TakesHistory: true},
		func(_ context.Context, run testfleet.Run) (backends.Result, error) {
			if run.Prompt.Text == "at length" {
				return backends.Result{Text: strings.Repeat(line, lines) + "the end"}, nil
			}
			return backends.Result{Text: "noted"}, nil
		})
	w.start("atlas")
	say := func(text string) { w.api.Ask(turn.Request{Model: "brief/m", Conversation: "long", Message: text}) }
	say("first")
	page := w.open("#/conversation?name=long")
	page.shows(".answer", "noted")

	// More turns than a listing holds go by while the page hears nothing.
	w.breakNetwork(func(writer http.ResponseWriter, _ *http.Request, _ http.Handler) {
		writer.WriteHeader(http.StatusBadGateway)
	})
	page.refresh()
	page.shows(".connection", "Reconnecting")
	for index := range 22 {
		say(fmt.Sprint("missed ", index))
	}
	var limit atomic.Value
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if query := request.URL.Query(); query.Has("conversation") {
			limit.Store(query.Get("limit"))
		}
		dispatcher.ServeHTTP(writer, request)
	})
	page.counts(".exchange", 21)
	page.counts(".answer .markdown", 21)
	page.click(".exchange + .earlier-turns")
	page.counts(".exchange", 23)

	// What has been shown is neither offered nor listed again. A very long answer shows whole, as plain text.
	say("at length")
	page.holds(`document.querySelector(".exchange:nth-of-type(24) .answer")?.textContent === %q.repeat(%d) + "the end"`,
		line, lines)
	page.counts(".earlier-turns", 0)
	check.Eventually(w.t, "a listing of the newest turns only", func() bool { return limit.Load() == "20" })
}

func aSearchIsRepeatedSeldom(t *testing.T, w *world) {
	w.start("atlas")
	page := w.open("#/turns?prefix=ticket")
	page.shows(".empty", "No turns match")
	// The page's clock stands still, so that only its rounds count and not how busy the machine is.
	evaluate[bool](page, "((now) => !!(performance.now = () => now))(performance.now())")
	var rounds, searches atomic.Int32
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.URL.Path == "/v1/status" {
			rounds.Add(1)
		} else if request.URL.Query().Has("prefix") {
			searches.Add(1)
		}
		dispatcher.ServeHTTP(writer, request)
	})
	page.refresh()
	check.Eventually(t, "a search", func() bool { return searches.Load() > 0 })
	check.Eventually(t, "two rounds without a search", func() bool { return rounds.Load() > searches.Load()+2 })
}
