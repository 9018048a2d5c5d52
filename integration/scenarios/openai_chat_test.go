package scenarios

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestChatFollowsItsMessages(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("chat-cli", func(c *backends.Config) { c.SystemPromptWhen = "always" })
	f.Config.AddStub("forgetful-cli", func(c *backends.Config) { c.SessionMode = backends.SessionNone })
	server, other := f.Serve(), f.Dispatcher()
	chat := asOperator(t, server).Chat("chat-cli/m")
	chat.Params.Messages = append(chat.Params.Messages, openai.SystemMessage("It is Monday."))

	answer, _ := chat.Say("one")
	usage := answer.Usage
	if usage.PromptTokens != 3 || usage.CompletionTokens != 2 || usage.TotalTokens != 5 {
		t.Errorf("got the usage %s", check.Dump(usage))
	}
	chat.Say("two")
	f.Stub.WantResumed("two")

	// Another dispatcher takes over, and the system text changes.
	chat.Use(asOperator(t, other))
	chat.Params.Messages[0] = openai.DeveloperMessage("It is Tuesday.")
	chat.Say("three")
	f.Stub.WantResumed("three")
	first, third := f.Stub.Started("one", 1).System, f.Stub.Started("three", 1).System
	if !strings.Contains(first, "Monday") || !strings.Contains(third, "Tuesday") {
		t.Errorf("the system prompts were %q and %q", first, third)
	}

	edited := chat.Fork(3)
	edited.Say("deux")
	prompt := f.Stub.WantNewSession("deux", "echo: one")
	if strings.Contains(prompt, "echo: two") {
		t.Errorf("the edit kept an undone turn: %s", prompt)
	}
	edited.Say("trois")
	f.Stub.WantResumed("trois")

	chat.Fork(5).Say("three")
	prompt = f.Stub.WantNewSession("three", "echo: one", "echo: two")
	if strings.Contains(prompt, "echo: three") || strings.Contains(prompt, "deux") {
		t.Errorf("the regenerate saw more than its messages: %s", prompt)
	}
	chat.Say("four")
	f.Stub.WantResumed("four")

	reworded := chat.Fork(9)
	reworded.Params.Messages[2] = openai.AssistantMessage("opening " + strings.Repeat("long ", 20_000) + "ending")
	reworded.Say("five")
	f.Stub.WantNewSession("five", "opening "+strings.Repeat("long ", 20_000)+"ending", "echo: four")

	// A chat that is too long for a prelude stays whole on another model, and on one without sessions.
	reworded.Say("six")
	f.Stub.WantResumed("six")
	// The stub's session stays on its host, so a fork of it would get only a prelude.
	reworded.Fork(len(reworded.Params.Messages) - 2).Say("sechs")
	f.Stub.WantNewSession("sechs", "opening "+strings.Repeat("long ", 20_000)+"ending", "echo: five")
	reworded.Params.Model = "forgetful-cli/m"
	for _, line := range []string{"seven", "eight"} {
		reworded.Say(line)
		f.Stub.WantNewSession(line, "opening "+strings.Repeat("long ", 20_000)+"ending", "echo: six")
	}

	// Commands count in a long chat too, and a reset holds through an edit.
	reworded.Params.Model = "chat-cli/m"
	reworded.Say("nine")
	reworded.Say("/think high")
	reworded.Say("ten")
	f.Stub.WantResumed("ten")
	reworded.Say("/new")
	reworded.Say("blank")
	reworded.Fork(len(reworded.Params.Messages) - 2).Say("still blank")
	prompts := f.Stub.Started("blank", 1).Prompt + f.Stub.WantNewSession("still blank")
	if strings.Contains(prompts, "echo:") {
		t.Errorf("after a reset the CLI got %.600q", prompts)
	}
}

func TestChatsNeverMix(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("agents.defaults.model", "stub-cli/m")
	token := f.Config.GrantToken("webui")
	server := f.Serve()
	chat := asOperator(t, server).Chat("stub-cli/m")
	_, opener := chat.Say("hi")

	strangers := map[string]option.RequestOption{
		"user": option.WithJSONSet("user", "someone"), "account": option.WithAPIKey(token),
		"alias": option.WithJSONSet("model", "stateless"),
	}
	for _, name := range []string{
		"X-OpenWebUI-Chat-Id", "X-OpenWebUI-User-Id", "X-Conversation-ID", "X-Chat-Id", "X-OpenWebUI-Task",
	} {
		strangers[name] = option.WithHeader(name, "another")
	}
	for name, differs := range strangers {
		chat.Fork(2).Say("by "+name, differs)
		f.Stub.WantNewSession("by "+name, "echo: hi")
	}
	// None of them took the chat's place. Empty and unfilled headers name nothing.
	_, own := chat.Say("still mine", option.WithHeader("X-Conversation-ID", ""),
		option.WithHeader("X-OpenWebUI-Task", "{{TASK}}"))
	if own.Conversation != opener.Conversation {
		t.Errorf("the chat moved from %s to %s", opener.Conversation, own.Conversation)
	}
	f.Stub.WantResumed("still mine")

	// Branches that race for one conversation each see their own messages alone.
	var branches sync.WaitGroup
	names := []string{"branch-a", "branch-b", "branch-c", "branch-d"}
	for _, name := range names {
		branches.Go(func() {
			branch := chat.Fork(4)
			if _, err := branch.Read(branch.Open(name)); err != nil {
				t.Error(err)
			}
		})
	}
	branches.Wait()
	sessions := map[string]bool{}
	for _, step := range f.Stub.Steps("start", "branch-") {
		sessions[step.Session] = true
		knowsTheChat := step.Resumed || strings.Contains(step.Prompt, "echo: still mine")
		if strings.Count(step.Prompt, "branch-") != 1 || !knowsTheChat {
			t.Errorf("a branch got %q", step.Prompt)
		}
	}
	if len(sessions) != len(names) {
		t.Errorf("%d branches ran in %d sessions", len(names), len(sessions))
	}
}

func TestChatTakesPartsImagesAndToolMessages(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	listed := api.Call("GET /v1/models", nil).Text(http.StatusOK)
	if strings.Contains(listed, "agent:") {
		t.Errorf("an agent with no model is listed: %s", listed)
	}
	picture := []byte("\x89PNG\r\n\x1a\n and some pixels")
	messages := []object{{"role": "user", "content": []object{
		{
			"type": "image_url",
			"image_url": object{
				"url": "data:image/png;base64," + base64.StdEncoding.EncodeToString(picture), "detail": "auto",
			},
		},
		{"type": "text", "text": "look"},
	}}}
	send := func(more ...object) string {
		t.Helper()
		answer := httpcaller.Body[openai.ChatCompletion](api.Call("POST /v1/chat/completions", object{
			"model": "stub-cli/m", "messages": slices.Concat(messages, more), "temperature": 0.7, "stop": []string{"x"},
			"n": 1, "unheard_of": 1,
			"tools": []object{{"type": "function", "function": object{"name": "zoom"}}}, "tool_choice": "auto",
			"stream_options": nil,
		}), http.StatusOK)
		return answer.Choices[0].Message.Content
	}

	answered := object{"role": "assistant", "content": []object{{"type": "text", "text": send() + "\n"}}}
	send(answered, object{"role": "user", "content": "more"})
	f.Stub.WantResumed("more")
	send(
		object{
			"role": "assistant", "content": nil,
			"tool_calls": []object{
				{"id": "1", "type": "function", "function": object{"name": "zoom", "arguments": `{"by":2}`}},
			},
		},
		object{"role": "tool", "tool_call_id": "1", "content": "a grey square"},
		object{"role": "user", "content": "explain"})
	f.Stub.WantNewSession("explain", "look", `name="zoom"`, `{"by":2}`, "a grey square")
	for line, want := range map[string][]int{"look": {len(picture)}, "more": nil, "explain": {len(picture)}} {
		got := f.Stub.Started(line, 1).Images
		if !slices.Equal(got, want) {
			t.Errorf("%q came with images of %v bytes, want %v", line, got, want)
		}
	}

	album := slices.Concat(slices.Repeat([]object{messages[0], answered}, 10), []object{
		{"role": "user", "content": "compare"},
	})
	reply := api.Complete(object{"model": "stub-cli/m", "messages": album})
	reply.AnsweredBy()
	if reply.Header.Get("X-Turnpike-Omitted-Images") != "2" || len(f.Stub.Started("compare", 1).Images) != 8 {
		t.Errorf("a chat with ten images got %v", reply.Header)
	}
}

func TestModelsAreTheAccountsOwnAndAllAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("agents.defaults.model", "stub-cli/main")
	f.Config.Set("agents.defaults.models", object{
		"stub-cli/main": object{}, "stub-cli/small": object{"alias": "quick"}, "stub-cli/private": object{},
		"claude-cli/opus": object{},
	})
	f.Config.Set("agents.list", []object{
		{"id": "main", "default": true},
		{"id": "ops", "tools": object{"exec": object{"security": "full", "ask": "off"}}},
	})
	f.Config.Set("accounts.webui.models", []string{"stub-cli/main", "stub-cli/small", "claude-cli/opus"})
	token := f.Config.GrantToken("webui")
	server := f.Serve()
	api := httpcaller.New(t, server.URL, token)

	want := []string{"stub-cli/main", "stub-cli/small", "quick", "agent:main", "stateless"}
	var ids []string
	check.Eventually(t, "the worker to have checked its backends", func() bool {
		ids = nil
		listed := httpcaller.Body[struct{ Data []openai.Model }](api.Call("GET /v1/models", nil), http.StatusOK)
		for _, model := range listed.Data {
			ids = append(ids, model.ID)
		}
		return len(ids) == len(want)
	})
	if !slices.Equal(ids, want) {
		t.Fatalf("listed %q, want %q", ids, want)
	}
	for _, id := range ids {
		httpcaller.Body[openai.Model](api.Call("GET /v1/models/"+strings.ReplaceAll(id, "/", "%2F"), nil),
			http.StatusOK)
		httpcaller.New(t, server.URL, token).Chat(id).Say("hi")
	}
	api.Complete(httpcaller.ChatBody("stub-cli/private", "hi")).Refused(http.StatusForbidden, "accounts.webui.models")
	api.Complete(httpcaller.ChatBody("agent:ops", "hi")).Refused(http.StatusForbidden, "not granted")
}
