package console

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// script adds a backend that answers with play. Call it before the fleet starts.
func (w *world) script(id string, traits backends.Traits, play testfleet.Script) {
	traits.Confined = true
	w.Fleet.Options.Backends = append(w.Fleet.Options.Backends, testfleet.Scripted(id, traits, play))
}

// picture returns a bar chart that is 320 pixels wide.
func picture() turn.Image {
	canvas := image.NewPaletted(image.Rect(0, 0, 320, 120), color.Palette{color.White, color.RGBA{26, 93, 200, 255}})
	for x := range 320 {
		for y := 110 - x/20*x/60; y < 110 && x%20 > 4; y++ {
			canvas.SetColorIndex(x, y, 1)
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, canvas) // A buffer takes every write.
	return turn.Image{MimeType: "image/png", Data: encoded.Bytes()}
}

// arabic opens with a Latin word, so its first letter is a wrong guide to its direction.
const arabic = "Docker لا يعمل على الخادم، فهل يمكنك تشغيل nginx من جديد؟"

func messagesShowWhole(t *testing.T, w *world) {
	w.start("atlas")
	long := ask("notes", strings.Repeat("ten bytes ", 43)+"last word")
	long.Images = []turn.Image{picture()}
	long.History = []turn.Message{{Role: turn.User, Content: "from before"}, {Role: turn.Assistant, Content: "noted"}}
	first := w.api.Ask(long)
	for index := range 20 {
		w.api.Submit(ask("notes", fmt.Sprint("/think ", []string{"low", "high"}[index%2])))
	}
	withFile := ask("notes", arabic)
	withFile.Files = []turn.File{{Name: "plan.txt", Data: []byte("step one: größer")}}
	w.api.Ask(withFile)

	// The address names a turn that lies beyond the newest twenty.
	page := w.openTurn(first.ID)
	page.shows(".chosen .bubble", long.Message)
	page.holds(`document.querySelector(".bubble img")?.naturalWidth === 320`)
	page.inSight(".chosen .bubble")
	page.click(".request .aside summary")
	page.shows(".earlier", "from before")
	page.counts(".exchange", 21)
	page.click(".earlier-turns")
	page.counts(".exchange", 22)

	page.click(".file summary")
	page.shows(".file", "step one: größer")
	page.shows(".answer", "nginx")
	// In right-to-left text, the first clause lies to the right of the second.
	const inOrder = `((text) => {
		const left = (word) => {
			const range = new Range();
			range.setStart(text, text.data.indexOf(word));
			range.setEnd(text, text.data.indexOf(word) + word.length);
			return range.getBoundingClientRect().left;
		};
		return left("يعمل") > left("nginx") && left("nginx") > left("جديد");
	})([...document.querySelectorAll(%q)].findLast((node) => node.textContent.includes("nginx")).firstChild)`
	check.Equal(t, evaluate[bool](page, inOrder, ".bubble .prose"), true)
	check.Equal(t, evaluate[bool](page, inOrder, ".markdown p"), true)
	page.visit("#/turns")
	page.shows("#turns", "nginx")
	check.Equal(t, evaluate[bool](page, inOrder, ".message bdi"), true)
}

const diagnosis = "The migration added an index **without** `CONCURRENTLY`, so it locked `orders` for 94 seconds.\n\n" +
	"| Time | Event |\n|---|---|\n| 02:04:10 | The migration starts |\n| 02:05:44 | The health checks time out |\n\n" +
	"To make the next one fail fast:\n\n1. Build indexes outside the deploy.\n2. Set a lock timeout:\n\n" +
	"```sql\nSET lock_timeout = '5s';\n```\n"

// investigate thinks, runs a command and edits a file. It calls between before it gives its answer.
func investigate(between func(context.Context)) testfleet.Script {
	return func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
		run.Stream.Thinking("The rollback came right after a migration, so I will read its log.")
		run.Stream.Delta("Let me look at the deploy's log.")
		shell := turn.Tool{ID: "1", Name: "Bash", Status: turn.ToolStarted, Input: "grep -n lock deploy.log"}
		run.Stream.Tool(shell)
		between(ctx)
		shell.Status, shell.Output = turn.ToolCompleted, "41: waiting for lock on orders (94 s)"
		run.Stream.Tool(shell)
		run.Stream.Tool(turn.Tool{
			ID: "2", Name: "Edit", Status: turn.ToolCompleted,
			Input: "db/0042_orders.sql\n@@ -1 +1 @@\n-CREATE INDEX ON orders;\n+CREATE INDEX CONCURRENTLY ON orders;",
		})
		run.Stream.Message()
		run.Stream.Delta(diagnosis)
		return backends.Result{Usage: turn.Usage{Input: 412, Output: 71, CacheRead: 9830}}, ctx.Err()
	}
}

func anAnswerStreamsWithThinkingToolsAndUsage(t *testing.T, w *world) {
	gate, open := context.WithCancel(context.Background())
	defer open()
	w.script("agent-cli", backends.Traits{}, investigate(func(context.Context) { <-gate.Done() }))
	w.start()
	first := w.Worker("atlas")
	w.api.Ask(ask("incident", "hello"))
	check.Must(t, first.Stop())
	w.Worker("borealis")
	w.Stub.Break("stub-cli", "API Error: 529 overloaded")
	request := ask("incident", "Why did the deploy roll back?")
	request.Fallbacks = []string{"agent-cli/m"}
	asked := w.api.Submit(request)

	page := w.openTurn(asked.ID)
	page.resize(smallLaptop)
	page.shows(".answer", "Let me look")
	page.shows(".tool", "started")
	page.shows(".attempt", "stub-cli/m on borealis gave no answer: overloaded")
	page.shows(".divider", "Model changed from stub-cli/m to agent-cli/m · Moved from atlas to borealis")
	w.cutConnections() // The stream goes on from where it was.
	open()
	page.shows(".facts", "412 in, 71 out, 9,830 cached")
	// The page has followed the answer to its end, and a short window shows much of it.
	page.inSight(".exchange:last-of-type .facts")
	page.inSight(".markdown table")

	expectAnswer := func() {
		page.shows(".markdown strong", "without")
		page.counts(".tool", 2)
		page.counts(".thinking", 1)
		page.click(".thinking summary")
		page.shows(".thinking", "read its log")
		page.click(".tool summary")
		page.shows(".tool pre", "waiting for lock")
		page.click(".tool + .tool summary")
		page.shows(".line.added", "+CREATE INDEX CONCURRENTLY")
	}
	expectAnswer()
	page.do(chromedp.Reload())
	expectAnswer()
	page.photograph("answer")

	evaluate[bool](page, "!!(navigator.clipboard.writeText = async (text) => { window.copied = text })")
	page.click(".markdown .code button")
	page.holds(`window.copied === "SET lock_timeout = '5s';"`)

	// Once the events have expired, the turn itself still has the text and the tools.
	check.Must(t, w.Streams.Get("turnpike_deltas").Purge(check.Context(t)))
	page.load(w.Dispatcher().URL + "/#token=" + testfleet.OperatorToken) // The first still holds what it has read.
	page.shows(".connection", "Live")
	page.visit("#/conversation?turn=" + string(asked.ID))
	page.shows(".markdown strong", "without")
	page.counts(".thinking", 0)
	page.click(".tool summary")
	page.shows(".tool pre", "waiting for lock")

	page.visit("#/usage?days=7")
	page.shows("#by-account", "default")
	page.click(`#by-model [data-key="agent-cli/m"] a`)
	page.shows("#by-day", "10,313")
	page.holds(`location.hash === "#/usage?days=7&model=agent-cli%%2Fm"`)
}

func aCallersFunctionsShowWithTheirResults(_ *testing.T, w *world) {
	w.script("api", backends.Traits{Functions: true, TakesHistory: true},
		func(_ context.Context, run testfleet.Run) (backends.Result, error) {
			if len(run.Prompt.Results) > 0 {
				run.Stream.Delta("It is sunny. END And more.")
				return backends.Result{}, nil
			}
			call := turn.ToolCall{ID: "call_1", Name: "weather", Arguments: json.RawMessage(`{"city":"Oslo"}`)}
			return backends.Result{Calls: []turn.ToolCall{call}}, nil
		})
	w.start("atlas")
	request := turn.Request{Model: "api/m", Conversation: "trip", Tools: []turn.Function{{Name: "weather"}}}
	request.Message = "Do I need a coat?"
	called := w.api.Ask(request)
	request.Message, request.Stop = "", []string{"END"}
	request.ToolResults = []turn.ToolResult{{ID: called.ToolCalls[0].ID, Content: "21 degrees"}}
	w.api.Ask(request)

	page := w.openTurn(called.ID)
	page.shows(".tool", `{"city":"Oslo"}`)
	page.shows(".remark", "asked the caller")
	page.shows(".request .tool", "21 degrees")
	page.shows(".remark", `ended at the stop text "END"`)
}

func hostileOutputStaysInert(t *testing.T, w *world) {
	w.script("parrot", backends.Traits{TakesHistory: true},
		func(_ context.Context, run testfleet.Run) (backends.Result, error) {
			run.Stream.Thinking(run.Prompt.Text)
			run.Stream.Tool(turn.Tool{Name: "<img src=/planted>", Status: turn.ToolFailed, Output: run.Prompt.Text})
			return backends.Result{Text: run.Prompt.Text}, nil
		})
	w.start("atlas")
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if strings.HasPrefix(request.URL.Path, "/planted") {
			t.Errorf("the page asked for %s", request.URL)
		}
		dispatcher.ServeHTTP(writer, request)
	})
	const name = `<b id="planted">name</b>`
	say := func(text string) turn.Turn {
		return w.api.Ask(turn.Request{Model: "parrot/m", Conversation: name, Message: text})
	}
	say(strings.Repeat("_a*", 30_000) + " slow to parse")
	say(strings.Repeat(">", 10_000) + " too deep")
	say(strings.Repeat("|a", 400) + "\n" + strings.Repeat("|-", 400) + strings.Repeat("\nb", 1000) + " too wide")
	say("[note]: /in-sight\n\n[note] [note]\n\n```\nls \u202e# copied\n```")
	last := say(strings.Join([]string{
		"<script>window.planted = 1</script>", `<img src="/planted" onerror="window.planted = 1">`,
		"[click](javascript:window.planted=1) and [docs](" + w.url + "/planted) and <" + w.url + "/planted>",
		"![pixel](" + w.url + "/planted.png) ![inline](data:image/png;base64,AAAA)", "[ref]\n\n[ref]: /planted",
		`<iframe src="/planted"></iframe><style>body {display: none}</style><form action="/planted"></form>`,
		"```\" onclick=\"window.planted = 1\n<svg onload=x>\n```", "| <a href=/planted>cell</a> |\n|-|\n| the end |",
	}, "\n\n"))

	page := w.openTurn(last.ID)
	page.shows(".markdown", "slow to parse")
	page.shows(".markdown", "too deep")
	page.shows(".markdown > .prose", "too wide")
	page.shows(".markdown", "[note]: /in-sight")
	page.shows(".markdown pre", `ls \u{202e}# copied`)
	page.shows(".markdown td", "the end")
	page.shows(".markdown", "<script>window.planted = 1</script>")
	page.shows(".markdown", "docs ("+w.url+"/planted)")
	page.shows(".markdown", "[image: pixel]")
	page.shows("h1", name)
	page.counts(".thread :is(a, img, svg, script, iframe, style, form, [onclick]), #planted", 0)
	page.holds("!window.planted")
	page.visit("#/turns")
	page.shows("#turns", "<script>")
	page.counts("#turns :is(img, script, #planted)", 0)
}
