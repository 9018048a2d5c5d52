package contract

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// onCLIsThat runs a test on a warm process of each vendor whose driver has an ability.
func onCLIsThat(t *testing.T, can func(backends.Traits) bool, test func(t *testing.T, h *host)) {
	realcli.Require(t)
	t.Parallel()
	for _, vendor := range vendors {
		if !can(vendor.backend.NewDriver(vendor.backend.Defaults).Traits()) {
			continue
		}
		t.Run(vendor.cli.Command, func(t *testing.T) {
			t.Parallel()
			mock := mockapi.Start()
			t.Cleanup(mock.Close)
			test(t, newHost(t, vendor, warm, mock))
		})
	}
}

func takesFunctions(traits backends.Traits) bool { return traits.Functions }

func functions(names ...string) (list []turn.Function) {
	for _, name := range names {
		list = append(list, turn.Function{
			Name: name, Description: "About " + name + ".",
			Parameters: json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"}}}`),
		})
	}
	return list
}

// ask runs a turn that must succeed.
func (c *conversation) ask(prompt backends.Prompt) exchange {
	c.t.Helper()
	result := c.try(c.t.Context(), prompt)
	if result.Err != nil {
		c.t.Fatalf("%.200q with %d results failed: %v", prompt.Text, len(prompt.Results), result.Err)
	}
	return result
}

// moveHost ends the conversation's process, and goes on with the committed session on another host.
func (c *conversation) moveHost() {
	c.worker.Close()
	c.host = newHost(c.t, c.vendor, c.mode, c.mock)
	c.setup.Workspace = c.workspace
}

// expectCalls checks that the run ended at calls of these functions, each with its own id.
func (e exchange) expectCalls(t *testing.T, names ...string) {
	t.Helper()
	ids := map[string]bool{"": true}
	matches := func(call turn.ToolCall, name string) bool {
		isNew := !ids[call.ID]
		ids[call.ID] = true
		return isNew && call.Name == name
	}
	if !slices.EqualFunc(e.Calls, names, matches) {
		t.Fatalf("the run said %.200q and ended at %s, want calls of %q", e.Text, must(json.Marshal(e.Calls)), names)
	}
}

// results answers the run's calls, in their order.
func (e exchange) results(contents ...string) (results []backends.CallResult) {
	for index, call := range e.Calls {
		result := turn.ToolResult{ID: call.ID, Content: contents[index]}
		results = append(results, backends.CallResult{ToolResult: result, Name: call.Name})
	}
	return results
}

// expectPairs checks that the model was shown these calls and no others, each with one result that holds the text.
func (e exchange) expectPairs(t *testing.T, results ...string) {
	t.Helper()
	holds := func(call mockapi.PastCall, text string) bool {
		return call.Answered && strings.Contains(call.Result, text)
	}
	if !slices.EqualFunc(e.request.Calls, results, holds) || e.request.Orphans > 0 {
		t.Errorf("the model was shown %+.150v and %d stray results, want %.150q",
			e.request.Calls, e.request.Orphans, results)
	}
	for _, filler := range []string{"interrupted", "No response requested", "turn_aborted"} {
		if slices.ContainsFunc(slices.Concat(e.request.UserTexts, e.request.AssistantTexts),
			func(text string) bool { return strings.Contains(text, filler) }) {
			t.Errorf("the CLI made up a message with %q", filler)
		}
	}
}

func (e exchange) offers(function string) bool {
	return slices.Contains(e.request.Tools, e.request.Offered(function))
}

func TestFunctionCallsOutliveTheirProcess(t *testing.T) {
	onCLIsThat(t, takesFunctions, func(t *testing.T, h *host) {
		const exact = `{"city":"Zürich \"old\" <town>","more":{"list":[1,2.5,null,true],"text":"[1]"}}`
		c := h.converse("chat")
		c.setup.Functions = functions("weather", "time")

		batch := c.say("one" + mockapi.Call("weather", exact) + mockapi.Call("time", `{}`) + mockapi.Rounds(2))
		batch.expectCalls(t, "weather", "time")
		got, want := gjson.ParseBytes(batch.Calls[0].Arguments).Value(), gjson.Parse(exact).Value()
		if !bytes.Equal(must(json.Marshal(got)), must(json.Marshal(want))) || string(batch.Calls[1].Arguments) != "{}" {
			t.Errorf("the arguments are %s and %s", batch.Calls[0].Arguments, batch.Calls[1].Arguments)
		}
		if batch.Text != "Let me check." || len(batch.Tools(turn.ToolStarted))+len(batch.EndedTools()) > 0 {
			t.Errorf("the run that ended at calls went %s", batch.Trace())
		}
		if !batch.request.Mentions("About weather.") {
			t.Error("the model was not given the function's description")
		}
		again := c.ask(backends.Prompt{Results: batch.results("sunny", "noon")})
		again.expectCalls(t, "weather", "time")
		answer := c.ask(backends.Prompt{Results: again.results("rainy", "dusk")})
		answer.expectCalls(t)
		answer.expectPairs(t, "sunny", "noon", "rainy", "dusk")
		h.expectStarts(3)

		open := c.say("two" + mockapi.Call("weather", `{"city":"Oslo"}`) + mockapi.Call("time", `{}`))
		open.expectCalls(t, "weather", "time")
		c.moveHost()
		long := "start " + strings.Repeat("0123456789", 30_000) + " end"
		moved := c.ask(backends.Prompt{Results: open.results(long, "midnight")})
		all := []string{"sunny", "noon", "rainy", "dusk", long, "midnight"}
		moved.expectPairs(t, all...)
		for index, run := range []exchange{batch, again, answer, open, moved} {
			if run.Usage != mockapi.Usage {
				t.Errorf("run %d made one request, and used %+v", index+1, run.Usage)
			}
		}

		c.setup.Functions = nil
		for _, text := range []string{"three", "four"} {
			c.moveHost()
			later := c.say(text)
			later.expectPairs(t, all...)
			if later.offers("weather") {
				t.Error("a function is still offered after it was taken away")
			}
		}
	})
}

func TestResultsComeWithOtherChanges(t *testing.T) {
	onCLIsThat(t, takesFunctions, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.setup.Functions = functions("weather", "time")
		open := c.say("one" + mockapi.Call("weather", `{}`) + mockapi.Call("time", `{}`))
		open.expectCalls(t, "weather", "time")

		var picture bytes.Buffer
		check.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
		prompt := backends.Prompt{
			Results: open.results("no such city", ""), Text: "two" + mockapi.Call("time", `{}`),
			Images: []turn.Image{{MimeType: "image/png", Data: picture.Bytes()}},
		}
		prompt.Results[0].IsError = true
		open = c.ask(prompt)
		open.expectPairs(t, "no such city", "")
		open.expectCalls(t, "time")
		if len(open.request.Images) != 1 || open.request.Count("two") != 1 {
			t.Errorf("after the results came %q and %d images", open.request.UserTexts, len(open.request.Images))
		}

		c.setup.Functions = functions("tides")
		changed := c.ask(backends.Prompt{Results: open.results("noon")})
		changed.expectPairs(t, "no such city", "", "noon")
		if !changed.offers("tides") || changed.offers("weather") {
			t.Errorf("after the change the tools are %q", changed.request.Tools)
		}
		gone := strings.Replace(changed.request.Offered("tides"), "tides", "weather", 1)
		c.say("three" + mockapi.Tool(gone, `{}`)).expectCalls(t)
	})
}

func TestFunctionsBesideTheCLIsOwnTools(t *testing.T) {
	onCLIsThat(t, takesFunctions, func(t *testing.T, h *host) {
		created, forbidden := filepath.Join(h.workspace, "created.txt"), filepath.Join(h.workspace, "forbidden.txt")
		shell, input, _ := strings.Cut(strings.TrimPrefix(h.runShell("touch "+forbidden), " MOCK:tool="), " ")
		c := h.converse("chat")
		c.setup.Policy = backends.PolicyWorkspace
		c.setup.Functions = append(functions("weather"),
			turn.Function{Name: shell, Parameters: json.RawMessage(`{"type":"object"}`)})

		mixed := c.say("one" + h.writeFile(created, "by the model") + mockapi.Call(shell, input))
		mixed.expectCalls(t, shell)
		if _, err := os.Stat(created); err != nil || len(mixed.Tools(turn.ToolCompleted)) != 1 {
			t.Errorf("the CLI's own call of the batch went %s: %v", mixed.Trace(), err)
		}
		c.ask(backends.Prompt{Results: mixed.results("the caller ran it")}).expectPairs(t, "", "the caller ran it")
		if _, err := os.Stat(forbidden); err == nil {
			t.Errorf("the caller's %s reached the CLI's own", shell)
		}
	})
}

func TestOptionsLastOneTurn(t *testing.T) {
	takesOptions := func(traits backends.Traits) bool {
		return traits.TakesSchema || traits.ForcesCalls || traits.TakesPDF
	}
	onCLIsThat(t, takesOptions, func(t *testing.T, h *host) {
		traits := h.driver.Traits()
		c := h.converse("chat")
		if traits.ForcesCalls {
			c.expectForcedChoice()
		}
		if traits.TakesSchema {
			c.expectSchema()
		}
		if traits.TakesPDF {
			pdf := turn.File{Name: "report.pdf", MimeType: "application/pdf", Data: []byte("%PDF-1.4\nreport\n%%EOF\n")}
			first := c.ask(backends.Prompt{Text: "read", Files: []turn.File{pdf}})
			c.moveHost()
			for _, run := range []exchange{first, c.say("later")} {
				if !slices.EqualFunc(run.request.Documents, [][]byte{pdf.Data}, bytes.Equal) {
					t.Errorf("with %q the model got the PDFs %q", run.request.Prompt(), run.request.Documents)
				}
			}
		}
	})
}

// choice returns a request's rule on tool calls, in lower case and in whichever vendor's words.
func (e exchange) choice() string {
	return strings.ToLower(gjson.GetBytes(e.request.Body, "[tool_choice,toolConfig]").Raw)
}

func (c *conversation) expectForcedChoice() {
	t := c.t
	c.setup.Functions, c.setup.Choice = functions("weather", "time"), turn.ToolChoice{Name: "time"}
	named := c.say("named" + mockapi.Call("time", `{}`))
	c.setup.Choice = turn.ToolChoice{}
	free := c.ask(backends.Prompt{Results: named.results("noon")})
	c.setup.Choice = turn.ToolChoice{Mode: turn.ChoiceRequired}
	required := c.say("required" + mockapi.Call("weather", `{}`))
	c.setup.Choice = turn.ToolChoice{Mode: turn.ChoiceNone}
	none := c.ask(backends.Prompt{Results: required.results("sunny")})
	c.setup.Choice = turn.ToolChoice{}

	forces := func(run exchange) bool {
		return strings.Contains(run.choice(), `"any"`) || strings.Contains(run.choice(), `"required"`) ||
			strings.Contains(run.choice(), "time")
	}
	if !strings.Contains(named.choice(), "time") || forces(free) || !forces(required) || forces(none) {
		t.Errorf("the choices were %s, %s, %s and %s", named.choice(), free.choice(), required.choice(), none.choice())
	}
	if none.offers("weather") && !strings.Contains(none.choice(), "none") {
		t.Errorf("with the choice none, the model may call a function: %s", none.choice())
	}
}

func (c *conversation) expectSchema() {
	// The places in which the vendors' APIs take a schema.
	const places = "[output_config.format,text.format,response_format,generationConfig.responseJsonSchema]"
	native := func(run exchange) string { return gjson.GetBytes(run.request.Body, places).Raw }
	c.setup.Functions = nil // Not every model takes a schema beside tools.
	c.setup.Schema = json.RawMessage(`{"type":"object","properties":{"strictKey":{"type":"string"}},` +
		`"required":["strictKey"],"additionalProperties":false}`)
	strict := c.say("strict" + mockapi.Say(`{"strictKey":"a"}`))
	if !strings.Contains(native(strict), "strictKey") || strict.Text != `{"strictKey":"a"}` {
		c.t.Errorf("a strict schema gave the format %s and the answer %q", native(strict), strict.Text)
	}
	c.setup.Schema = json.RawMessage(`{"type":"object","properties":{"looseKey":{"type":"string","pattern":"^a"}}}`)
	loose := c.say("loose")
	if !loose.request.Mentions("looseKey") || strings.Contains(native(loose), "strictKey") {
		c.t.Errorf("a loose schema gave the format %s and the prompt %q", native(loose), loose.request.Prompt())
	}
	c.setup.Schema = nil
	if plain := c.say("plain"); strings.Contains(native(plain), "Key") {
		c.t.Errorf("a turn without a schema has the format %s", native(plain))
	}
}

func TestForkSharesNothingWithItsSource(t *testing.T) {
	onCLIsThat(t, takesFunctions, func(t *testing.T, h *host) {
		source := h.converse("source")
		source.setup.Functions = functions("weather")
		open := source.say("one" + mockapi.Call("weather", `{}`))

		fork := h.converse("fork")
		fork.setup = source.setup
		file := fork.session.Resume.File
		fork.session.Revision, fork.session.Resume = source.session.Revision, source.session.Resume
		fork.session.Resume.File, fork.session.Journal = file, source.session.Journal

		fork.ask(backends.Prompt{Results: open.results("fork-result")}).expectPairs(t, "fork-result")
		source.ask(backends.Prompt{Results: open.results("source-result")}).expectPairs(t, "source-result")
		if fork.say("two").request.Mentions("source-result") || source.say("two").request.Mentions("fork-result") ||
			bytes.Contains(fork.session.Journal, []byte("source-result")) ||
			bytes.Contains(source.session.Journal, []byte("fork-result")) {
			t.Error("a fork and its source saw each other")
		}
	})
}
