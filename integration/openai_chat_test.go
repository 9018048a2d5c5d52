package integration

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// chatBody is a request whose messages are the user's and the assistant's by turns.
func chatBody(model string, texts ...string) object {
	var messages []object
	for index, text := range texts {
		messages = append(messages, object{"role": []turn.Role{turn.User, turn.Assistant}[index%2], "content": text})
	}
	return object{"model": model, "messages": messages}
}

// sdkChat is a chat held through the official Go client.
type sdkChat struct {
	api     httpCaller
	service openai.ChatCompletionService
	openai.ChatCompletionNewParams
}

func (p *process) chatAs(token, model string, options ...option.RequestOption) *sdkChat {
	chat := &sdkChat{api: p.httpAs(token)}
	// Unlike a whole client, a service takes nothing from the environment.
	chat.service = openai.NewChatCompletionService(append([]option.RequestOption{
		option.WithBaseURL(p.url + "/v1"), option.WithAPIKey(token), option.WithMaxRetries(0),
	}, options...)...)
	chat.Model, chat.StreamOptions.IncludeUsage = model, openai.Bool(true)
	return chat
}

// fork returns the chat as it was with that many messages.
func (c sdkChat) fork(messages int) *sdkChat {
	c.Messages = slices.Clone(c.Messages[:messages])
	return &c
}

func (c *sdkChat) open(text string, options ...option.RequestOption) *ssestream.Stream[openai.ChatCompletionChunk] {
	params := c.ChatCompletionNewParams
	params.Messages = append(slices.Clone(c.Messages), openai.UserMessage(text))
	return c.service.NewStreaming(within(c.api.t), params, options...)
}

func (c *sdkChat) read(stream *ssestream.Stream[openai.ChatCompletionChunk]) (openai.ChatCompletion, error) {
	c.api.t.Helper()
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		if !whole.AddChunk(stream.Current()) {
			c.api.t.Errorf("the client cannot take %s", stream.Current().RawJSON())
		}
	}
	return whole.ChatCompletion, stream.Err()
}

// say streams one turn, adds it to the chat, and returns the answer with its stored turn.
func (c *sdkChat) say(text string, options ...option.RequestOption) (openai.ChatCompletion, turn.Turn) {
	c.api.t.Helper()
	answer, err := c.read(c.open(text, options...))
	must(c.api.t, err)
	c.Messages = append(c.Messages, openai.UserMessage(text), answer.Choices[0].Message.ToParam())
	stored := c.api.get(turn.ID(strings.TrimPrefix(answer.ID, "chatcmpl-")))
	if choice := answer.Choices[0]; choice.Message.Content != stored.Text || choice.FinishReason != "stop" || answer.Model != stored.Model {
		c.api.t.Errorf("streamed %s for %s", dump(answer), dump(stored))
	}
	return answer, stored
}

// extends requires that the stub got only line, in a session that it resumed.
func (w *world) extends(line string) {
	w.t.Helper()
	if step := w.started(line, 1); !step.Resumed || strings.TrimSpace(step.Prompt) != line {
		w.t.Errorf("%q did not extend a session: resumed=%t with %.600q", line, step.Resumed, step.Prompt)
	}
}

// seeds requires that the stub's latest start on line was in a new session, and returns the prompt.
func (w *world) seeds(line string, with ...string) string {
	w.t.Helper()
	step := w.started(line, max(1, len(w.steps("start", line))))
	if step.Resumed || slices.ContainsFunc(with, func(text string) bool { return !strings.Contains(step.Prompt, text) }) {
		w.t.Errorf("%q did not seed a session with %.100q: resumed=%t with %.600q", line, with, step.Resumed, step.Prompt)
	}
	return step.Prompt
}

func TestChatFollowsItsMessages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStub("chat-cli", func(c *backends.Config) { c.SystemPromptWhen = "always" })
	w.addStub("forgetful-cli", func(c *backends.Config) { c.SessionMode = backends.SessionNone })
	w.external()
	server, other := w.serve(), w.dispatcher()
	chat := server.chatAs(operatorToken, "chat-cli/m")
	chat.Messages = append(chat.Messages, openai.SystemMessage("It is Monday."))

	answer, _ := chat.say("one")
	if usage := answer.Usage; usage.PromptTokens != 3 || usage.CompletionTokens != 2 || usage.TotalTokens != 5 {
		t.Errorf("got the usage %s", dump(usage))
	}
	chat.say("two")
	w.extends("two")

	// Another dispatcher takes over, and the system text changes.
	chat.service, chat.Messages[0] = other.chatAs(operatorToken, "").service, openai.DeveloperMessage("It is Tuesday.")
	chat.say("three")
	w.extends("three")
	if first, third := w.started("one", 1).System, w.started("three", 1).System; !strings.Contains(first, "Monday") || !strings.Contains(third, "Tuesday") {
		t.Errorf("the system prompts were %q and %q", first, third)
	}

	edited := chat.fork(3)
	edited.say("deux")
	if prompt := w.seeds("deux", "echo: one"); strings.Contains(prompt, "echo: two") {
		t.Errorf("the edit kept an undone turn: %s", prompt)
	}
	edited.say("trois")
	w.extends("trois")

	chat.fork(5).say("three")
	if prompt := w.seeds("three", "echo: one", "echo: two"); strings.Contains(prompt, "echo: three") || strings.Contains(prompt, "deux") {
		t.Errorf("the regenerate saw more than its messages: %s", prompt)
	}
	chat.say("four")
	w.extends("four")

	reworded := chat.fork(9)
	reworded.Messages[2] = openai.AssistantMessage("opening " + strings.Repeat("long ", 20_000) + "ending")
	reworded.say("five")
	w.seeds("five", "opening "+strings.Repeat("long ", 20_000)+"ending", "echo: four")

	// A chat that is too long for a prelude stays whole on another model, and on one without sessions.
	reworded.say("six")
	w.extends("six")
	reworded.Model = "forgetful-cli/m"
	for _, line := range []string{"seven", "eight"} {
		reworded.say(line)
		w.seeds(line, "opening "+strings.Repeat("long ", 20_000)+"ending", "echo: six")
	}

	// Commands count in a long chat too, and a reset holds through an edit.
	reworded.Model = "chat-cli/m"
	reworded.say("nine")
	reworded.say("/think high")
	reworded.say("ten")
	w.extends("ten")
	reworded.say("/new")
	reworded.say("blank")
	reworded.fork(len(reworded.Messages) - 2).say("still blank")
	if prompts := w.started("blank", 1).Prompt + w.seeds("still blank"); strings.Contains(prompts, "echo:") {
		t.Errorf("after a reset the CLI got %.600q", prompts)
	}
}

func TestChatsNeverMix(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.model", "stub-cli/m")
	token := w.grantToken("webui")
	server := w.serve()
	chat := server.chatAs(operatorToken, "stub-cli/m")
	_, opener := chat.say("hi")

	strangers := map[string]option.RequestOption{
		"user": option.WithJSONSet("user", "someone"), "account": option.WithAPIKey(token), "alias": option.WithJSONSet("model", "stateless"),
	}
	for _, name := range []string{"X-OpenWebUI-Chat-Id", "X-OpenWebUI-User-Id", "X-Conversation-ID", "X-Chat-Id", "X-OpenWebUI-Task"} {
		strangers[name] = option.WithHeader(name, "another")
	}
	for name, differs := range strangers {
		chat.fork(2).say("by "+name, differs)
		w.seeds("by "+name, "echo: hi")
	}
	// None of them took the chat's place. Empty and unfilled headers name nothing.
	if _, own := chat.say("still mine", option.WithHeader("X-Conversation-ID", ""), option.WithHeader("X-OpenWebUI-Task", "{{TASK}}")); own.Conversation != opener.Conversation {
		t.Errorf("the chat moved from %s to %s", opener.Conversation, own.Conversation)
	}
	w.extends("still mine")

	// Branches that race for one conversation each see their own messages alone.
	var branches sync.WaitGroup
	names := []string{"branch-a", "branch-b", "branch-c", "branch-d"}
	for _, name := range names {
		branches.Go(func() {
			branch := chat.fork(4)
			if _, err := branch.read(branch.open(name)); err != nil {
				t.Error(err)
			}
		})
	}
	branches.Wait()
	sessions := map[string]bool{}
	for _, step := range w.steps("start", "branch-") {
		if sessions[step.Session] = true; strings.Count(step.Prompt, "branch-") != 1 || !step.Resumed && !strings.Contains(step.Prompt, "echo: still mine") {
			t.Errorf("a branch got %q", step.Prompt)
		}
	}
	if len(sessions) != len(names) {
		t.Errorf("%d branches ran in %d sessions", len(names), len(sessions))
	}
}

func TestChatTakesPartsImagesAndToolMessages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.serve().httpAs(operatorToken)
	if listed := api.call("GET /v1/models", nil).text(http.StatusOK); strings.Contains(listed, "agent:") {
		t.Errorf("an agent with no model is listed: %s", listed)
	}
	picture := []byte("\x89PNG\r\n\x1a\n and some pixels")
	messages := []object{{"role": "user", "content": []object{
		{"type": "image_url", "image_url": object{"url": "data:image/png;base64," + base64.StdEncoding.EncodeToString(picture), "detail": "auto"}},
		{"type": "text", "text": "look"},
	}}}
	send := func(more ...object) string {
		t.Helper()
		answer := bodyOf[openai.ChatCompletion](api.call("POST /v1/chat/completions", object{
			"model": "stub-cli/m", "messages": slices.Concat(messages, more), "temperature": 0.7, "stop": []string{"x"}, "n": 1, "unheard_of": 1,
			"tools": []object{{"type": "function", "function": object{"name": "zoom"}}}, "tool_choice": "auto", "stream_options": nil,
		}), http.StatusOK)
		return answer.Choices[0].Message.Content
	}

	answered := object{"role": "assistant", "content": []object{{"type": "text", "text": send() + "\n"}}}
	send(answered, object{"role": "user", "content": "more"})
	w.extends("more")
	send(
		object{"role": "assistant", "content": nil, "tool_calls": []object{{"id": "1", "type": "function", "function": object{"name": "zoom", "arguments": `{"by":2}`}}}},
		object{"role": "tool", "tool_call_id": "1", "content": "a grey square"},
		object{"role": "user", "content": "explain"})
	w.seeds("explain", "look", `(tool call: zoom {"by":2})`, "(tool result: a grey square)")
	for line, want := range map[string][]int{"look": {len(picture)}, "more": nil, "explain": {len(picture)}} {
		if got := w.started(line, 1).Images; !slices.Equal(got, want) {
			t.Errorf("%q came with images of %v bytes, want %v", line, got, want)
		}
	}

	album := slices.Concat(slices.Repeat([]object{messages[0], answered}, 10), []object{{"role": "user", "content": "compare"}})
	reply := api.complete(object{"model": "stub-cli/m", "messages": album})
	if reply.answeredBy(); reply.Header.Get("X-Turnpike-Omitted-Images") != "2" || len(w.started("compare", 1).Images) != 8 {
		t.Errorf("a chat with ten images got %v", reply.Header)
	}
}

func TestModelsAreTheAccountsOwnAndAllAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.model", "stub-cli/main")
	w.set("agents.defaults.models", object{"stub-cli/main": object{}, "stub-cli/small": object{"alias": "quick"}, "stub-cli/private": object{}, "claude-cli/opus": object{}})
	w.set("agents.list", []object{{"id": "main", "default": true}, {"id": "ops", "tools": object{"exec": object{"security": "full", "ask": "off"}}}})
	w.set("accounts.webui.models", []string{"stub-cli/main", "stub-cli/small", "claude-cli/opus"})
	token := w.grantToken("webui")
	server := w.serve()
	api := server.httpAs(token)

	want := []string{"stub-cli/main", "stub-cli/small", "quick", "agent:main", "stateless"}
	var ids []string
	eventually(t, "the worker to have checked its backends", func() bool {
		ids = nil
		for _, model := range bodyOf[struct{ Data []openai.Model }](api.call("GET /v1/models", nil), http.StatusOK).Data {
			ids = append(ids, model.ID)
		}
		return len(ids) == len(want)
	})
	if !slices.Equal(ids, want) {
		t.Fatalf("listed %q, want %q", ids, want)
	}
	for _, id := range ids {
		bodyOf[openai.Model](api.call("GET /v1/models/"+strings.ReplaceAll(id, "/", "%2F"), nil), http.StatusOK)
		server.chatAs(token, id).say("hi")
	}
	api.call("POST /v1/chat/completions", chatBody("stub-cli/private", "hi")).refused(http.StatusForbidden, "accounts.webui.models")
	api.call("POST /v1/chat/completions", chatBody("agent:ops", "hi")).refused(http.StatusForbidden, "not granted")
}

func TestChatOnTheRealClaudeIsWarmFromItsSecondTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	home := w.login("a", mock, realcli.Claude, "key-a")
	chat := w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+realcli.Claude.Provider)...).chatAs(operatorToken, modelOf(realcli.Claude))
	chat.ReasoningEffort = openai.ReasoningEffortHigh

	chat.say("first words")
	answer, second := chat.say("second words" + mockapi.Think)
	if second.Text != mockapi.Echo("second words", 2) || second.Session == nil || !second.Session.Warm {
		t.Errorf("got %s", dump(second))
	}
	if usage := answer.Usage; usage.PromptTokens != mockapi.Usage.Input+mockapi.Usage.CacheRead || usage.PromptTokensDetails.CachedTokens != mockapi.Usage.CacheRead {
		t.Errorf("got the usage %s", dump(usage))
	}
	if request := mock.Find("second words")[0]; request.Count("first words") != 1 || request.Effort != "high" {
		t.Errorf("the model got %q with the effort %q", request.UserTexts, request.Effort)
	}

	chat.fork(2).say("edited words")
	if request := mock.Find("edited words")[0]; !request.Mentions("first words") || request.Mentions("second words") {
		t.Errorf("after the edit the model got %q", request.UserTexts)
	}
}
