package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func aSilentServerShowsAsReconnectingAndRecovers(_ *testing.T, w *world) {
	w.start("atlas")
	page := w.open("#/turns")
	page.shows(".empty", "no turns yet")
	// A dropped request is never answered, not even once the network is back.
	w.breakNetwork(func(_ http.ResponseWriter, request *http.Request, _ http.Handler) { <-request.Context().Done() })
	page.shows(".connection", "Reconnecting")
	page.shows(".outage", "What you see is from")
	page.counts("main.stale", 1)
	page.photograph("outage")

	w.api.Ask(ask("notes", "meanwhile"))
	w.mendNetwork()
	page.shows(".connection", "Live")
	page.shows("#turns", "meanwhile")
}

func tabsShareASignInThatNoLinkErases(t *testing.T, w *world) {
	token := w.Config.GrantToken("webui")
	w.start("atlas")
	w.api.Ask(ask("private", "the operator's words"))
	w.Caller("webui").Ask(ask("chat", "the frontend's words"))

	page := w.newTab()
	page.load(w.url + "/#token=abc%")
	page.shows(".sign-in .notice", "does not know")
	page.write("[name=token]", testfleet.OperatorToken+"\r")
	page.shows("#workers", "atlas")
	for _, wrong := range []string{"abc%", "wrong", "%E2%98%83"} {
		page.load(w.url + "/#token=" + wrong)
		page.shows(".toast", "still signed in")
		page.shows("#workers", "atlas")
		page.holds(`!location.href.includes("token")`)
	}

	hidden := w.newTab()
	hidden.load(w.url + "/#/turns")
	hidden.shows("#turns", "the operator's words")
	hidden.hide()
	page.click(".sign-out")
	hidden.counts(".sign-in", 1)
	hidden.holds(`document.hidden && !document.body.textContent.includes("words")`)

	page.load(w.url + "/#token=" + token)
	page.shows(".page-head", "only its own account")
	page.shows("#turns", "the frontend's words")
	page.counts("#turns li", 1)
	w.Config.Delete("auth")
	w.Reload()
	page.shows(".sign-in .notice", "no longer knows")

	files := httpcaller.New(t, w.url, "")
	policy := files.Call("GET /", nil).Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	files.Call("GET /assets/absent.js", nil).Text(http.StatusNotFound)
	files.Call("GET /assets/core/", nil).Text(http.StatusNotFound)
}

func aFollowUpReachesItsConversationOnce(t *testing.T, w *world) {
	w.start("atlas")
	web := w.Caller("web")
	own := w.api.Ask(ask("notes", "the operator's own"))
	request := ask("notes", "the frontend's")
	request.Model, request.System = "stub-cli/chosen", "Be brief."
	theirs := web.Ask(request)

	page := w.openTurn(own.ID)
	page.write("textarea", "a draft")
	page.visit("#/conversation?turn=" + string(theirs.ID))
	page.shows(".composer", "Sends as web")
	// A follow-up needs the request before it, which the page has read by the time it shows the answer.
	page.shows(".answer", "echo: the frontend's")

	// The turn is stored, but its reply is lost, and nothing else gets through until the user has tried again.
	typed := make(chan struct{})
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.Method == http.MethodPost {
			dispatcher.ServeHTTP(httptest.NewRecorder(), request)
			select {
			case <-typed:
			case <-t.Context().Done():
			}
		}
		writer.WriteHeader(http.StatusBadGateway)
	})
	page.write("textarea", "follow up")
	page.pressEnter()
	page.shows(".unsent", "Sending")
	page.do(chromedp.KeyEvent("typed meanwhile"))
	close(typed)
	page.shows(".unsent", "will not run twice")
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.Method != http.MethodPost {
			writer.WriteHeader(http.StatusBadGateway)
			return
		}
		dispatcher.ServeHTTP(writer, request)
		w.mendNetwork()
	})
	page.click(".unsent button")
	page.shows(".answer", "echo: follow up")
	page.counts(".unsent", 0)
	page.holds(`document.querySelector("textarea").value === "typed meanwhile"`)

	check.Equal(t, web.Previews(turn.Query{}), []string{"follow up", "the frontend's"})
	check.Equal(t, w.api.Previews(turn.Query{}), []string{"the operator's own"})
	w.Stub.WantResumed("follow up")
	check.Equal(t, w.Stub.Started("follow up", 1).Model, "chosen")

	// A message that is refused says why, and can be taken back. Each conversation has kept its own draft.
	page.visit("#/conversation?turn=" + string(own.ID))
	page.holds(`document.querySelector("textarea")?.value === "a draft"`)
	page.write(".composer .model", "absent/m\r")
	page.shows(".unsent", "Not sent")
	page.click(".unsent button")
	page.holds(`document.querySelector("textarea").value === "a draft"`)
}
