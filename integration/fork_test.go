package integration

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func hasFunctions(t *testing.T, cli realcli.CLI) bool {
	all := bundled.All()
	index := slices.IndexFunc(all, func(backend backends.Backend) bool { return backend.ID == cli.Provider })
	provider, err := registry.Resolve(all[index], backends.Config{})
	check.Must(t, err)
	return provider.Driver.Traits().Functions
}

func TestAForkResumesTheSessionAsItWasOnAnotherHost(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock, picture := w.mock(), tinyPicture(t)
		w.setEnv(cliLease)
		w.external()
		w.dispatcher()
		api := w.asOperator()
		say := func(conversation, message string) turn.Request {
			return turn.Request{
				Conversation: conversation, Model: modelOf(cli), Message: message,
				Tools: []turn.Function{{Name: "look"}},
			}
		}
		a := w.cliWorker("a", mock, cli, "key")
		opening, calls := say("source", "fact-one"), 0
		opening.Images = []turn.Image{{Data: picture}}
		if hasFunctions(t, cli) {
			opening.Message, calls = opening.Message+mockapi.Call("look", `{}`), 1
		}
		called := api.Ask(opening)
		reply := func(conversation, text string) turn.Request {
			request := say(conversation, text)
			for _, call := range called.ToolCalls {
				request.Message, request.ToolResults = "", []turn.ToolResult{{ID: call.ID, Content: text}}
			}
			return request
		}
		api.Ask(reply("source", "first result"))

		// The source's process is still warm, with the same session id and the first result.
		other := reply("fork", "other result")
		other.Fork = called.ID
		forked := api.Ask(other)
		api.Ask(say("source", "fact-two"))
		if seen := wantSeen(t, mock, "fact-two", "fact-one"); seen.Mentions("other result") {
			t.Errorf("the source's model got %s", check.Dump(seen.Calls))
		}

		api.Forget("source")
		w.destroy("a", a)
		w.cliWorker("b", mock, cli, "key")
		edit := say("fork of the fork", "fact-three")
		edit.Fork = forked.ID
		edited := api.Ask(edit)
		if !edited.Session.Resumed || edited.Session.ID != called.Session.ID {
			t.Errorf("the fork did not resume the session: %s", check.Dump(edited))
		}
		seen := wantSeen(t, mock, "fact-three", "fact-one")
		paired := len(seen.Calls) == calls && seen.Orphans == 0 && seen.Mentions("other result")
		gotPicture := slices.EqualFunc(seen.Images, [][]byte{picture}, bytes.Equal)
		if !paired || !gotPicture || seen.Mentions("fact-two") || seen.Mentions("first result") {
			t.Errorf("the model got %q, %d images and %s", seen.UserTexts, len(seen.Images), check.Dump(seen.Calls))
		}
	})
}

func TestAgentRunsAToolLoopWhoseCallsAndForkOutliveARestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.config.Set("models.providers.api", object{"baseUrl": mock.URL + "/v1", "apiKey": "key"})
	for name, text := range map[string]string{
		"tools.json": "\ufeff[{\"name\": \"look\"}]\r\n", "schema.json": `{"required": ["n"]}`,
		"a,b.txt": "\ufeffFILE-WORD\r\n", "wide.txt": "\xff\xfeh\x00", "object.json": `{"name": "look"}`,
	} {
		check.Write(t, w.path("cwd"), name, text)
	}
	agent := func(args ...string) result {
		return w.run(append([]string{"agent", "--model", "api/gpt-test"}, args...)...)
	}
	w.exits(agent("--tools", "object.json", "-m", "hi"), 2, "--tools object.json", "must be a JSON array")
	w.exits(agent("--file", "wide.txt"), 2, `"wide.txt" is text in UTF-16`)
	w.answers(agent("--stop", ",", "--max-tokens", "50", "-m", "hi"+mockapi.Say("one, two")), "one")
	w.answers(agent("--schema", "schema.json", "-m", "hi"+mockapi.Say(`{"n":1}`)), `{"n":1}`)

	asked := agent("--conversation", "c", "--key", "k", "--tools", "tools.json", "--file", "a,b.txt",
		"-m", "fact-one"+mockapi.Call("look", `{"for":"it"}`))
	w.exits(asked, 0, "--conversation c --tools tools.json --tool-results FILE")
	var call turn.ToolCall
	check.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(asked.stdout, "Let me check.\n")), &call))
	check.Write(t, w.path("cwd"), "results.json", `[{"id": "`+call.ID+`", "content": "RESULT-WORD"}]`)
	source := string(turn.Request{Conversation: "c", Key: "k"}.ID(turn.Operator))
	w.exits(w.run("show", source), 0, "a,b.txt, 14 bytes", "tool_calls", `look {"for":"it"}`)
	answer := []string{"--tools", "tools.json", "--tool-results", "results.json", "--conversation"}
	w.exits(agent(append(answer, "fork", "--fork", source)...), 0, "tool said: RESULT-WORD")

	w.exits(w.run("backup", w.path("backup")), 0)
	w.loseStore()
	w.restore(nil, w.path("backup"))
	w.exits(agent(append(answer, "c")...), 0, "tool said: RESULT-WORD")
	w.exits(w.run("export", "fork"), 0, "- Fork of: "+source, "### User: Result of "+call.ID+"\n\nRESULT-WORD")
	w.exits(agent("--conversation", "fork", "-m", "fact-two"), 0)
	if seen := wantSeen(t, mock, "fact-two", "fact-one", "FILE-WORD"); len(seen.Calls) != 1 || !seen.Calls[0].Answered {
		t.Errorf("the model got %s", check.Dump(seen.Calls))
	}
}
