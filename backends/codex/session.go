package codex

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// plan is what is known of a process before it starts.
type plan = clidriver.Plan[user, restrictions.Set]

// session is one app-server with one thread.
type session struct {
	plan  plan
	login login
	conn  *jsonrpc.Conn
	// rulesError is set once Codex has warned that it goes on without its rules.
	rulesError error
	// toolOn names a tool that Codex lists as on, though the policy turns it off.
	toolOn string

	// setup is that of the current turn.
	setup backends.Setup
	// thread is the thread's id. It is empty until the thread is open.
	thread  string
	journal *clihome.Journal
	// used says that the thread has had a turn in this process.
	used bool
	// total is the thread's usage as last reported.
	total  tokens
	models catalog
}

func newSession(plan plan) clidriver.Session {
	return &session{plan: plan, login: plan.User.login(), setup: plan.Launch.Setup}
}

func (s *session) Child() *process.Child { return s.conn.Child() }

// Adapt takes any model and effort, since each turn names them. The system prompt and the MCP servers belong to the
// thread, so they can change only before its first turn.
func (s *session) Adapt(setup backends.Setup) bool {
	old := s.setup
	// A thread keeps its last effort, and cannot be told to go back to the model's default.
	if s.used && setup.Think == "" && old.Think != "" {
		return false
	}
	if s.thread != "" && (setup.System != old.System || !reflect.DeepEqual(setup.MCP, old.MCP)) {
		if s.used || s.plan.Launch.Resume != nil {
			return false
		}
		s.thread = "" // The thread is empty and has no file yet, so a new one can take its place.
	}
	s.setup = setup
	return true
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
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
	_, refused := errors.AsType[*jsonrpc.Error](err)
	neverBegan := refused && answer.turn == ""
	// Without a shell, Codex announces every call that can act. With one, only the session file has them all.
	allCallsSeen := !answer.tools.hasShell || record.whole()
	if neverBegan || answer.over() && allCallsSeen {
		stream.AllToolsReported()
	}
	if err == nil {
		err = answer.failure(record)
	}
	if err != nil {
		return backends.Result{}, s.explain(err)
	}
	result := backends.Result{Usage: answer.usage, SessionID: s.thread}
	if prompt.Compact {
		result.Text = "Compacted the conversation."
	}
	if record.whole() && record.messages >= answer.messages.completed {
		result.SessionFile = s.journal.Path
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

// converse sends the prompt and follows the turn. If it stops before the turn is over, it interrupts the turn.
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
		// Either failure can come from a race with another process. A refresh token works once, so when two refresh
		// together one is turned away. And when Codex sees its login change, it cuts itself off from the network.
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
		url := "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		inputs = append(inputs, input{Type: "image", URL: url})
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

// interrupt lets Codex end the turn itself. If it does not, closing the process will.
func (s *session) interrupt(ctx context.Context, answer *answer, handle jsonrpc.Handler) {
	ctx, cancel := jsonrpc.Grace(ctx)
	defer cancel()
	if answer.turn == "" {
		return
	}
	params := table{"threadId": s.thread, "turnId": answer.turn}
	if err := s.conn.Call(ctx, "turn/interrupt", params, nil, handle); err == nil {
		_ = s.conn.Until(ctx, handle, answer.over)
	}
}

// call makes a request outside a turn, and notes what Codex says meanwhile.
func (s *session) call(ctx context.Context, method string, params, result any) error {
	return s.conn.Call(ctx, method, params, result, func(message jsonrpc.Message) (any, error) {
		switch message.Method {
		case usageUpdated:
			var update notification
			if err := json.Unmarshal(message.Params, &update); err == nil {
				s.total = update.TokenUsage.Total
			}
		case "configWarning":
			s.rulesError = cmp.Or(s.rulesError, s.plan.Restrictions.CheckWarning(message.Params))
		}
		return s.reply(ctx, message)
	})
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
