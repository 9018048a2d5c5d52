package integration

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// browserVariable names the browser's command, if that is not chromium.
const browserVariable = "TURNPIKE_TEST_BROWSER"

func findBrowser() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(browserVariable), "chromium"))
	if err != nil {
		return "", fmt.Errorf("%w; install Chromium, or name its command in %s", err, browserVariable)
	}
	return path, nil
}

// tab is a page in a headless Chromium.
type tab struct {
	t   testing.TB
	ctx context.Context
}

// newTab fails the test when a script throws or the page breaks its content security policy.
func newTab(t *testing.T) tab {
	t.Helper()
	browser := check.Need(t, check.Browser, findBrowser)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(browser), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.WSURLReadTimeout(check.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the page reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); stopBrowser(); <-read })
	return tab{t: t, ctx: ctx}
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, check.Timeout)
	defer cancel()
	check.Must(b.t, chromedp.Do(ctx, actions...))
}

func (b tab) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }

func (b tab) write(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text, chromedp.NodeVisible))
}

// holds waits until a JavaScript expression is true, also across a reload.
func (b tab) holds(expression string) {
	b.t.Helper()
	check.Eventually(b.t, expression, func() bool {
		held, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression))
		return held
	})
}

// shows waits until an element is visible with text in it.
func (b tab) shows(selector, text string) {
	b.t.Helper()
	const script = `[...document.querySelectorAll(%q)]
		.some((node) => node.checkVisibility() && node.innerText.includes(%q))`
	b.holds(fmt.Sprintf(script, selector, text))
}

func (b tab) counts(selector string, count int) {
	b.t.Helper()
	b.holds(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, count))
}

func TestConsoleReplaysAFailedTurnAndStreamsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.config.GrantToken("webui")
	server := w.serve("TURNPIKE_WORKER_NAME=atlas")
	api, page := server.httpAs(testfleet.OperatorToken), newTab(t)
	policy := api.Call("GET /", nil).Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}

	const markup = `<b id="planted">bold</b><img src=x>`
	server.httpAs(token).Finish(turn.Request{Model: "stub-cli/m", Conversation: "fine", Message: "all is well"})
	w.stub.Break("serial-cli", "API Error: 402 credit balance is too low "+markup)
	failed := api.Finish(turn.Request{
		Model: "serial-cli/m", Conversation: markup, Message: markup + " GATE:replay", RetrySeconds: new(0),
	})

	page.do(chromedp.Navigate(server.url))
	page.write("#token", "not-the-token\r")
	page.shows("#sign-in-problem", "does not know")
	page.write("#token", testfleet.OperatorToken+"\r")
	page.shows("#workers", "atlas")
	page.shows("#cooldowns", "billing")
	page.counts("#turns a", 2)

	page.click("#states label:has([value=failed])")
	page.counts("#turns a", 1)
	page.click("#turns a")
	page.shows("#turn-id", string(failed.ID))
	page.shows("#timeline", "billing")

	page.write("#replay-model", "stub-cli/m")
	page.click("#replay")
	page.shows("#turn-state", "running")
	page.shows("#answer", "echo:")
	w.stub.Open("replay")
	page.shows("#turn-state", "succeeded")
	page.shows("#answer", "echo: "+markup)
	page.shows("#facts", "Replay of")
	page.counts("#planted, img[src=x]", 0)

	// A paused lane holds a turn from the box to try a model, until that is cancelled.
	page.click(`[aria-label="Pause stub-cli"]`)
	page.shows("#lanes", "paused")
	page.write("#try [name=model]", "stub-cli/m")
	page.write("#try textarea", "just trying\r")
	page.shows("#progress", "paused")
	page.click("#cancel")
	page.shows("#turn-state", "cancelled")

	page.do(chromedp.Reload())
	page.counts("#turns a", 4)
	page.write("#filters [name=conversation]", "fine")
	page.counts("#turns a", 1)
	page.shows("#turns a", "all is well")

	page.do(chromedp.Navigate(server.url+"/assets/logo.svg"), chromedp.Navigate(server.url+"/#token="+token))
	page.shows("#summary", "only its own")
	page.counts("#turns a", 1)
	page.holds(`!location.href.includes("token") && document.getElementById("fleet").hidden`)
	api.Call("GET /assets/absent.js", nil).Text(http.StatusNotFound)
}
