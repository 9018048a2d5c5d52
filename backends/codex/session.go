package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/callerserver"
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
	// saved is the id of the thread that has a file to resume from, if any.
	saved string
	// used says that the thread has had a turn in this process.
	used bool
	// total is the thread's usage as last reported.
	total  tokens
	models catalog

	// caller is nil until a thread has been offered the caller's functions, and offered are those of the open thread.
	caller  *callerserver.Server
	offered []turn.Function
	// uncut says that the thread is opened without Codex's limit on the length of a tool's output.
	uncut bool
	// paused is set while a turn waits for the results of such functions.
	paused *pause
	// batchGap is longestBatchGap, unless a test shortens it.
	batchGap time.Duration
}

func newSession(plan plan) clidriver.Session {
	return &session{plan: plan, login: plan.User.login(), setup: plan.Launch.Setup, batchGap: longestBatchGap}
}

func (s *session) Child() *process.Child { return s.conn.Child() }

// Close is called once Codex is gone, so that a paused turn cannot go on without its results.
func (s *session) Close() {
	if s.caller != nil {
		s.caller.Close()
	}
}

// Adapt takes any model, effort and options, since Run applies them. The system prompt and the MCP servers belong to
// the thread, so they can change only before its first turn.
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
	var r *run
	var err error
	if s.takesInPlace(prompt) {
		r = s.newRun(stream)
		r.proceed(s.paused, prompt.Results)
		s.paused = nil
	} else {
		if prompt.Text, err = s.prepare(ctx, prompt, stream); err != nil {
			stream.AllToolsReported()
			return backends.Result{}, failureOf(err)
		}
		s.used, s.saved = true, s.thread
		r = s.newRun(stream)
		err = r.begin(ctx, prompt)
	}
	if err == nil {
		err = r.follow(ctx)
	}
	if err == nil && r.atCalls {
		return r.pause()
	}
	result, err := r.finish(ctx, err)
	if err == nil && prompt.Compact {
		result.Text = "Compacted the conversation."
	}
	return result, err
}

// prepare does all that comes before a new turn, and returns the text to send.
func (s *session) prepare(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (string, error) {
	err := backends.CheckImages(providerID, prompt.Images)
	wouldCut := len(prompt.Results) > 0 && !s.uncut
	if err == nil && s.thread != "" && (s.paused != nil || wouldCut || !s.offersCurrentFunctions()) {
		err = s.unload(ctx)
	}
	s.uncut = s.uncut || wouldCut
	if err == nil && s.thread == "" {
		err = s.connect(ctx, stream)
	}
	if err != nil {
		return "", err
	}
	if s.toolOn != "" {
		stream.ToolIsOn(s.toolOn)
		return "", backends.ToolIsOn(providerID, s.toolOn)
	}
	if len(prompt.Results) == 0 {
		return s.withSchema(prompt.Text, gjson.Result{}), nil
	}
	record, message := s.lastExchange()
	err = s.injectResults(ctx, record, prompt.Results)
	return s.withSchema(prompt.Text, message), err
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

// reply answers those of Codex's requests that no run takes. Whatever asks for a permission is declined.
func (s *session) reply(ctx context.Context, request jsonrpc.Message) (any, error) {
	switch request.Method {
	case commandApproval, patchApproval:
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
