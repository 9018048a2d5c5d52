package console

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func aDoubleClickActsOnce(t *testing.T, w *world) {
	w.start("atlas")
	var posts atomic.Int32
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.Method == http.MethodPost {
			posts.Add(1)
		}
		dispatcher.ServeHTTP(writer, request)
	})
	running := w.api.Submit(ask("notes", "slow GATE:never"))
	page := w.openTurn(running.ID)
	page.shows(".answer", "echo:")

	// Each second click comes once the page has changed, and counts as 150 ms after the first.
	at, when := page.click(".cancel")
	page.shows(".facts", "cancelled")
	page.shows(".replay", "Replay")
	page.clickAt(at, when.Add(150*time.Millisecond))
	page.holds(`!document.elementFromPoint(%f, %f).closest(".replay")`, at.X, at.Y)

	page.visit("#/")
	at, when = page.click(`#lanes [aria-label="Pause stub-cli"]`)
	page.shows("#lanes", "Resume")
	page.clickAt(page.pointAt(`#lanes [aria-label="Resume stub-cli"]`), when.Add(150*time.Millisecond))
	page.holds(`document.elementFromPoint(%f, %f).ariaLabel === "Resume stub-cli"`, at.X, at.Y)

	// The button has kept the focus through its change and the refreshes, so the keyboard undoes the pause.
	page.holds(`document.activeElement.ariaLabel === "Resume stub-cli" && !document.activeElement.ariaDisabled`)
	page.do(chromedp.KeyEvent("\r"))
	page.holds(`document.activeElement.ariaLabel === "Pause stub-cli"`)
	check.Equal(t, posts.Load(), 3)
	check.Equal(t, w.api.Get(running.ID).ReplayedBy, "")
}

func rowsHoldStillUnderThePointer(t *testing.T, w *world) {
	w.start("atlas")
	first := w.api.Submit(ask("a", "first GATE:first"))
	page := w.open("#/turns")
	at := page.pointAt("#turns li")
	page.do(chromedp.MouseEvent(chromedp.MousePressed, at.X, at.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)))

	w.Stub.Open("first")
	w.api.Succeeds(first.ID)
	w.api.Ask(ask("b", "second"))
	check.Eventually(t, "the page to tell of the new turn", func() bool {
		page.do(chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y, chromedp.ButtonLeft))
		time.Sleep(100 * time.Millisecond)
		return evaluate[bool](page, `document.querySelector(".news")?.innerText === "Show 1 new"`)
	})
	page.shows("#turns li", "succeeded")
	page.counts("#turns li", 1)

	// The click that began before those refreshes still opens its row.
	page.do(chromedp.MouseEvent(chromedp.MouseReleased, at.X, at.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	page.shows(".answer", "echo: first")
	page.visit("#/turns")
	page.counts("#turns li", 2)
}

func aSecondReplayGetsANotice(t *testing.T, w *world) {
	w.start("atlas")
	failed := w.api.Finish(ask("notes", "FAIL:no_luck"))
	page := w.openTurn(failed.ID)
	page.write(".replay-controls .model", "serial-cli/m")

	// Someone else replays the turn just before the click arrives.
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.Method == http.MethodPost {
			_, _ = w.api.Client.Replay(request.Context(), turn.Replay{ID: failed.ID})
		}
		dispatcher.ServeHTTP(writer, request)
	})
	page.click(".replay")
	page.shows(".toast", "Nothing new was run")
	page.shows(".toast", "on stub-cli/m")
	page.shows(".exchange:first-of-type .replayed", "replayed only once")
	page.counts(".exchange:first-of-type .replay", 0)
	w.mendNetwork()

	// The replay has failed too, and can itself be replayed on the other model.
	page.shows(".exchange:nth-of-type(2) .facts", "failed")
	page.photograph("replay")
	page.write(".replay-controls .model", "serial-cli/m")
	page.click(".replay")
	page.shows(".exchange:nth-of-type(3) .divider", "Model changed from stub-cli/m to serial-cli/m")
	check.Equal(t, w.Stub.Started("no_luck", 3).Provider, "serial-cli")
}

func turnsAreFilteredAndHandledInBulk(t *testing.T, w *world) {
	w.start("atlas")
	w.api.Ask(ask("other", "fine"))
	w.Stub.Break("atlas", "API Error: 529 overloaded")
	w.api.Finish(ask("ticket-1", "busy one"))
	w.Caller("web").Finish(ask("ticket-2", "busy two"))
	w.Stub.Break("atlas", "")
	w.api.Finish(ask("ticket-3", "FAIL:no_luck"))
	w.api.Pause("serial-cli")
	for _, message := range []string{"held one", "held two"} {
		w.api.Submit(turn.Request{Model: "serial-cli/m", Conversation: "batch", Message: message})
	}

	page := w.open("#/turns")
	page.counts("#turns li", 6)
	page.write("[name=prefix]", "ticket-")
	page.counts("#turns li", 3)
	page.write("[name=class]", "ov")
	page.counts("#turns li", 2)
	page.holds(`location.hash === "#/turns?prefix=ticket-&class=overloaded"`)
	page.do(chromedp.Reload())
	page.counts("#turns li", 2)
	page.click(".titles input")
	page.photograph("selection")
	page.click(".selection .replay")
	page.told("Replayed 2 turns.")
	page.counts("#turns a.tag", 2)
	page.shows("#turns a.tag", "replayed")
	w.Stub.Started("busy one", 2)
	w.Stub.Started("busy two", 2)

	page.visit("#/turns?state=queued&time=15m")
	page.shows("#turns", "held one")
	page.counts("#turns li", 2)
	page.click(".titles input")
	page.click(".selection .cancel")
	page.told("Cancelled 2 turns.")
	cancelled := w.api.Previews(turn.Query{State: turn.Cancelled})
	slices.Sort(cancelled) // They are listed by when they ended, and either may end first.
	check.Equal(t, cancelled, []string{"held one", "held two"})

	page.visit("#/turns?time=between&from=2001-01-01T00:00&to=2001-01-02T00:00")
	page.shows(".empty", "No turns match")
	page.visit("#/turns?state=asleep")
	page.shows("main > .notice", `state "asleep" is not one of`)
	page.shows(".connection", "Live")
}
