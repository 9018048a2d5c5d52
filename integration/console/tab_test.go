package console

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// tab is a page in the browser. Its methods wait until they can do what they are asked.
type tab struct {
	t   testing.TB
	ctx context.Context
	// clicks is the time that the last click was given.
	clicks *time.Time
}

// screen is the size of a window's page.
type screen struct {
	name          string
	width, height int64
}

var (
	laptop      = screen{"laptop", 1280, 800}
	smallLaptop = screen{"small", 1366, 657}
	phone       = screen{"phone", 390, 780}
)

func (b tab) resize(to screen) {
	b.t.Helper()
	var options []chromedp.EmulateViewportOption
	if to.name == phone.name {
		options = append(options, chromedp.EmulateMobile, chromedp.EmulateTouch)
	}
	b.do(chromedp.EmulateViewport(to.width, to.height, options...))
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, check.Timeout)
	defer cancel()
	check.Must(b.t, chromedp.Do(ctx, actions...))
}

func evaluate[T any](b tab, format string, args ...any) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, check.Timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	check.Must(b.t, err)
	return value
}

// load opens a URL in a new document, even if only its fragment is new.
func (b tab) load(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// visit goes to another address of the open console.
func (b tab) visit(address string) { b.t.Helper(); evaluate[string](b, "location.hash = %q", address) }

// refresh makes the page drop the reads that are on their way and read again, as it does when its tab is shown.
func (b tab) refresh() {
	b.t.Helper()
	evaluate[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
}

// await looks at an expression, and if that is false, once more after the page's next drawing or a quarter of a second.
// Asking more often would take the cores from the page.
const await = `(async (look) => look() || (await new Promise((resume) => {
	addEventListener("drawn", resume, {once: true});
	setTimeout(resume, 250);
}), look()))(() => { try { return Boolean(%s) } catch { return false } })`

// holds waits until a JavaScript expression is true, also across a reload.
func (b tab) holds(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	look := fmt.Sprintf(await, expression)
	check.Eventually(b.t, expression, func() bool {
		// A look that a navigation cuts off may never be answered.
		ctx, cancel := context.WithTimeout(b.ctx, 10*time.Second)
		defer cancel()
		held, _ := chromedp.Run(ctx, chromedp.Evaluate[bool](look, chromedp.EvalAwaitPromise))
		return held
	})
}

// shows waits until an element is visible with text in it.
func (b tab) shows(selector, text string) {
	b.t.Helper()
	b.holds(`[...document.querySelectorAll(%q)].some((node) => node.checkVisibility() && node.innerText.includes(%q))`,
		selector, text)
}

// told waits until a notice with this text has been shown.
func (b tab) told(text string) {
	b.t.Helper()
	b.holds("[...told].some((notice) => notice.includes(%q))", text)
}

func (b tab) counts(selector string, count int) {
	b.t.Helper()
	b.holds("document.querySelectorAll(%q).length === %d", selector, count)
}

// inSight waits until the whole of an element is in the window.
func (b tab) inSight(selector string) {
	b.t.Helper()
	b.holds(`((box) => box.height > 0 && box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight &&
		box.right <= innerWidth)(document.querySelector(%q).getBoundingClientRect())`, selector)
}

// point is a place in the window.
type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// pointAt moves the pointer to an element, and returns once the element is under it.
func (b tab) pointAt(selector string) (at point) {
	b.t.Helper()
	b.holds("document.querySelector(%q)?.checkVisibility()", selector)
	check.Eventually(b.t, "the pointer to reach "+selector, func() bool {
		at = evaluate[point](b, `((node) => {
			node?.scrollIntoView({block: "nearest"});
			const box = node?.getBoundingClientRect() ?? new DOMRect();
			return {x: box.x + box.width / 2, y: box.y + box.height / 2};
		})(document.querySelector(%q))`, selector)
		b.do(chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
		return evaluate[bool](b, "!!document.elementFromPoint(%f, %f)?.closest(%q)", at.X, at.Y, selector)
	})
	return at
}

// pointAway moves the pointer off every list.
func (b tab) pointAway() { b.t.Helper(); b.do(chromedp.MouseEvent(chromedp.MouseMoved, 1, 1)) }

// clickAt clicks, and tells the page that this happened at the given time, however busy the machine is.
func (b tab) clickAt(at point, when time.Time) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(at.X, at.Y, func(event *input.DispatchMouseEventParams) {
		event.Timestamp = input.TimeSinceEpoch(float64(when.UnixMicro()) / 1e6)
	}))
}

// click clicks an element and moves the pointer away. It returns a place and a time for clickAt.
func (b tab) click(selector string) (point, time.Time) {
	b.t.Helper()
	at := b.pointAt(selector)
	// The page ignores a click that soon follows another at its place, or a change of the button there.
	if now := time.Now(); now.After(*b.clicks) {
		*b.clicks = now
	}
	*b.clicks = b.clicks.Add(2 * time.Second)
	b.clickAt(at, *b.clicks)
	b.pointAway()
	return at, *b.clicks
}

// write types into an element, key by key.
func (b tab) write(selector, text string) {
	b.t.Helper()
	b.holds("document.querySelector(%q)?.checkVisibility()", selector)
	evaluate[bool](b, "document.querySelector(%q).focus() ?? true", selector)
	b.do(chromedp.KeyEvent(text))
}

// hide minimizes the tab's window.
func (b tab) hide() {
	b.t.Helper()
	window, err := chromedp.Call(b.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
	check.Must(b.t, err)
	_, err = chromedp.Call(b.ctx, browser.SetWindowBounds, browser.SetWindowBoundsParams{
		WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: browser.WindowStateMinimized},
	})
	check.Must(b.t, err)
	b.holds("document.hidden")
}

// pressEnter sends the key as one event, so that the page can keep it from typing a line break.
func (b tab) pressEnter() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Text: "\r",
	})
	check.Must(b.t, err)
}
