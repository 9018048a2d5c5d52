package codex

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// session is one app-server with one thread.
type session struct {
	driver       driver
	launch       backends.Launch
	path         string
	user         user
	login        login
	restrictions restrictions
	home         *clihome.Home
	workingDir   string
	conn         *jsonrpc.Conn
	// unapplied is Codex's warning that it goes on without its rules.
	unapplied error
	// toolOn names a tool that Codex lists as on, though the policy turns it off.
	toolOn string

	setup backends.Setup
	// thread is empty until the thread is open.
	thread  string
	journal *clihome.Journal
	// used says that the thread has had a turn in this process.
	used bool
	// total is the thread's usage as last reported.
	total  tokens
	models catalog
}

func (s *session) Child() *process.Child { return s.conn.Child() }

func (s *session) Close() {
	s.conn.Child().Stop()
	s.home.ReturnLogins()
}

// Adapt takes any model and effort, which each turn names. The system prompt and the MCP servers are a thread's.
func (s *session) Adapt(_ context.Context, setup backends.Setup) bool {
	old := s.setup
	if setup.Policy != old.Policy || setup.Workspace != old.Workspace || !slices.Equal(setup.Env, old.Env) {
		return false
	}
	// Codex reads its restrictions only when it starts.
	if current, err := s.user.readRestrictions(setup); err != nil || !reflect.DeepEqual(current, s.restrictions) {
		return false
	}
	// A thread keeps its last effort, and has no word for going back to the model's own.
	if s.used && setup.Think == "" && old.Think != "" {
		return false
	}
	if s.thread != "" && (setup.System != old.System || !reflect.DeepEqual(setup.MCP, old.MCP)) {
		if s.used || s.launch.Resume != nil {
			return false
		}
		s.thread = "" // It is empty and was never written, so another takes its place.
	}
	s.setup = setup
	return true
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	defer s.home.ReturnLogins()
	if err := s.prepare(ctx, prompt, stream); err != nil {
		stream.AllToolsReported()
		return backends.Result{}, failureOf(err)
	}
	s.used = true
	answer := newAnswer(s.thread, &s.total, s.setup, stream)
	err := s.converse(ctx, prompt, answer)

	var record rollout
	if answer.turn != "" {
		record = readRollout(s.journal, answer.turn, answer.over())
	}
	answer.tools.reportUnlisted(record.calls)
	// Without a shell, every call that can act has an item. With one, only the file is sure to have them all.
	_, refused := errors.AsType[*jsonrpc.Error](err)
	if refused && answer.turn == "" || answer.over() && (!answer.tools.hasShell || record.whole()) {
		stream.AllToolsReported()
	}
	if err == nil {
		err = answer.failure(record)
	}
	if err != nil {
		return backends.Result{}, s.explain(err)
	}
	result := backends.Result{Usage: answer.usage}
	if prompt.Compact {
		result.Text = "Compacted the conversation."
	}
	if s.driver.keepsSession() {
		result.SessionID = s.thread
		if record.whole() && record.messages >= answer.messages.completed {
			result.SessionFile = s.journal.Path
		}
	}
	return result, nil
}

// prepare does all that comes before the prompt is sent.
func (s *session) prepare(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) error {
	if err := backends.CheckImages(providerID, prompt.Images); err != nil {
		return err
	}
	if s.thread == "" {
		if err := s.connect(ctx, stream); err != nil {
			return err
		}
	}
	if s.toolOn != "" {
		stream.ToolIsOn(s.toolOn)
		return backends.ToolIsOn(providerID, s.toolOn)
	}
	return nil
}

// converse sends the prompt and follows the turn. It tries to end a turn that it gives up on.
func (s *session) converse(ctx context.Context, prompt backends.Prompt, answer *answer) error {
	handle := func(message jsonrpc.Message) (any, error) {
		answer.feed(message)
		return s.reply(ctx, message)
	}
	err := s.begin(ctx, prompt, answer, handle)
	if err == nil {
		err = s.conn.Until(ctx, handle, answer.decided)
	}
	if !answer.over() && (err == nil || ctx.Err() != nil) {
		s.interrupt(ctx, answer, handle)
	}
	return err
}

// explain classifies a failed turn's error, and adds what follows from the login.
func (s *session) explain(err error) error {
	err = failureOf(err)
	if failure, ok := errors.AsType[*backends.Error](err); ok && s.login.refreshed {
		// A refresh token works once, so of two processes that refresh together one is turned away. And a process
		// whose login changes under it cuts itself off from the network.
		cutOff := strings.HasPrefix(failure.Message, "Fatal error: application network")
		failure.TryAgain = failure.Class == turn.ClassAuth || cutOff
	}
	return err
}

type input struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	URL  string `json:"url,omitempty"`
}

// begin starts the turn.
func (s *session) begin(ctx context.Context, prompt backends.Prompt, answer *answer, handle jsonrpc.Handler) error {
	if prompt.Compact {
		return s.conn.Call(ctx, "thread/compact/start", table{"threadId": s.thread}, nil, handle)
	}
	var inputs []input
	for _, image := range prompt.Images {
		inputs = append(inputs, input{Type: "image", URL: "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)})
	}
	if prompt.Text != "" {
		inputs = append(inputs, input{Type: "text", Text: prompt.Text})
	}
	params := table{"threadId": s.thread, "model": s.setup.Model, "input": inputs}
	s.confine(params)
	if s.setup.Think != "" {
		params["effort"] = s.effort(ctx)
	}
	var started struct{ Turn struct{ ID string } }
	if err := s.conn.Call(ctx, "turn/start", params, &started, handle); err != nil {
		return err
	}
	return answer.belongsTo(started.Turn.ID)
}

type supportedEffort struct{ ReasoningEffort turn.Think }

// catalog is the result of model/list.
type catalog struct {
	Data []struct {
		Model                     string
		SupportedReasoningEfforts []supportedEffort
	}
}

// effort returns the effort for the thinking level. Only some models take "max".
func (s *session) effort(ctx context.Context) string {
	if s.setup.Think != turn.ThinkMax {
		return commonEffort(s.setup.Think)
	}
	if s.models.Data == nil {
		_ = s.conn.Call(ctx, "model/list", table{"includeHidden": true}, &s.models, s.between(ctx)) // Without the list, the common effort will do.
	}
	for _, model := range s.models.Data {
		if model.Model == s.setup.Model && slices.Contains(model.SupportedReasoningEfforts, supportedEffort{turn.ThinkMax}) {
			return string(turn.ThinkMax)
		}
	}
	return commonEffort(turn.ThinkMax)
}

// interrupt lets Codex end the turn itself. If it does not, closing the process will.
func (s *session) interrupt(ctx context.Context, answer *answer, handle jsonrpc.Handler) {
	ctx, cancel := jsonrpc.Grace(ctx)
	defer cancel()
	if answer.turn != "" && s.conn.Call(ctx, "turn/interrupt", table{"threadId": s.thread, "turnId": answer.turn}, nil, handle) == nil {
		_ = s.conn.Until(ctx, handle, answer.over)
	}
}

// between handles what Codex says outside a turn.
func (s *session) between(ctx context.Context) jsonrpc.Handler {
	return func(message jsonrpc.Message) (any, error) {
		var params notification
		if message.Method == usageUpdated && json.Unmarshal(message.Params, &params) == nil {
			s.total = params.TokenUsage.Total
		}
		if message.Method == "configWarning" {
			s.unapplied = cmp.Or(s.unapplied, s.restrictions.unapplied(message.Params))
		}
		return s.reply(ctx, message)
	}
}

// reply answers Codex's requests. The sandbox already allows all that the policy does, so whatever asks is declined.
func (s *session) reply(ctx context.Context, request jsonrpc.Message) (any, error) {
	switch request.Method {
	case "item/commandExecution/requestApproval", "item/fileChange/requestApproval":
		return table{"decision": "decline"}, nil
	case "mcpServer/elicitation/request":
		return table{"action": "decline"}, nil
	case "item/permissions/requestApproval":
		return table{"permissions": jsonrpc.Empty{}}, nil
	case "item/tool/requestUserInput":
		return table{"answers": jsonrpc.Empty{}}, nil
	case "account/chatgptAuthTokens/refresh":
		login, err := s.borrowLogin(ctx, true)
		return credential{AccessToken: login.AccessToken, Account: login.Account}, err
	}
	return nil, nil
}
