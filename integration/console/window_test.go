package console

import (
	"context"
	"time"

	"github.com/chromedp/cdproto/network"
	devtools "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// windows lends the browser's windows to the tests, since opening one costs as much as a short test.
type windows struct {
	browser context.Context
	idle    chan context.Context
}

// take returns a blank window. It closes with the browser.
func (w windows) take() (context.Context, error) {
	select {
	case window := <-w.idle:
		return window, nil
	default:
		window, closeWindow := chromedp.NewContext(w.browser, chromedp.WithNewWindow(true))
		context.AfterFunc(w.browser, closeWindow)
		// Otherwise the test is sent several events for each of the page's requests.
		_, err := chromedp.Call(window, network.Disable, struct{}{})
		return window, err
	}
}

// giveBack blanks a window, and keeps it for another test unless it has been minimized.
func (w windows) giveBack(window context.Context) {
	ctx, cancel := context.WithTimeout(window, check.Timeout)
	defer cancel()
	// A later world may get the same port, and must not find a token.
	hidden, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("localStorage.clear(), document.hidden"))
	if chromedp.Do(ctx, chromedp.Navigate("about:blank")) == nil && err == nil && !hidden {
		w.idle <- window
	}
}

// recordNotices keeps the text of every notice, since on a busy machine one may be gone before the test looks.
const recordNotices = `window.told = new Set();
	addEventListener("drawn", () =>
		document.querySelectorAll(".toast p").forEach((node) => told.add(node.textContent)))`

// newTab returns a blank page. The test fails when a script in it throws, or breaks its content security policy.
func (w *world) newTab() tab {
	w.t.Helper()
	window, err := w.windows.take()
	check.Must(w.t, err)
	ctx, stopReading := context.WithCancel(window)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				w.t.Errorf("the page reports: %s", message)
			}
		}
	}()
	page := tab{t: w.t, ctx: ctx, clicks: &time.Time{}}
	w.t.Cleanup(func() {
		if w.t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("location.hash + '\\n' + document.body.innerText"))
			w.t.Logf("the page shows:\n%.3000s", text)
		}
		stopReading()
		<-read
		w.windows.giveBack(window)
	})
	page.runFirst(recordNotices)
	page.resize(laptop)
	page.pointAway()
	return page
}

// runFirst runs a script in each document that the test loads, before the document's own.
func (b tab) runFirst(script string) {
	b.t.Helper()
	added, err := chromedp.Call(b.ctx, devtools.AddScriptToEvaluateOnNewDocument,
		devtools.AddScriptToEvaluateOnNewDocumentParams{Source: script})
	check.Must(b.t, err)
	b.t.Cleanup(func() {
		_, err := chromedp.Call(b.ctx, devtools.RemoveScriptToEvaluateOnNewDocument,
			devtools.RemoveScriptToEvaluateOnNewDocumentParams(added))
		check.Must(b.t, err)
	})
}
