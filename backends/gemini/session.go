package gemini

import (
	"context"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// session is one Gemini process with one ACP session.
type session struct {
	config backends.Config
	host   backends.Host
	// path is the program's.
	path  string
	user  user
	token string
	// env holds the variables that lead Gemini to its private home.
	env        []string
	home       *clihome.Home
	workingDir string
	conn       *jsonrpc.Conn
	id         string
	journal    *clihome.Journal
	// startModel is the one on the command line, which each load goes back to.
	startModel string

	setup backends.Setup
	// limits are the restrictions that the process was started with.
	limits         restrictions
	loaded         bool
	model          string
	serversChecked bool
}

func (s *session) Child() *process.Child { return s.conn.Child() }

func (s *session) Close() {
	if s.conn != nil {
		s.conn.Child().Stop()
	}
	s.home.ReturnLogins()
}

// Adapt takes any model, system prompt and set of MCP servers. The last two apply by loading the session again.
func (s *session) Adapt(_ context.Context, setup backends.Setup) bool {
	old := s.setup
	setup = withSystemRule(s.config, setup)
	if setup.Policy != old.Policy || setup.Workspace != old.Workspace || !slices.Equal(setup.Env, old.Env) || s.trusted() != (len(setup.MCP) > 0) {
		return false
	}
	// Gemini reads its restrictions only when it starts.
	if current, err := readRestrictions(s.user, setup); err != nil || !reflect.DeepEqual(current, s.limits) {
		return false
	}
	if setup.System != old.System || !reflect.DeepEqual(setup.MCP, old.MCP) {
		s.loaded = false
	}
	s.setup = setup
	return true
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	defer s.home.ReturnLogins()
	if err := s.catchUp(ctx); err != nil {
		stream.AllToolsReported() // Gemini has not seen the prompt.
		return backends.Result{}, failureOf(err)
	}
	answer := newAnswer(s.id, s.setup, s.limits.guards, stream)
	answer.responding = func() { s.checkServers(stream) }
	var ending promptResult
	params := table{"sessionId": s.id, "prompt": blocksOf(prompt)}
	err := s.conn.Call(ctx, "session/prompt", params, &ending, func(message jsonrpc.Message) (any, error) {
		return answer.feed(message), nil
	})
	if ctx.Err() != nil {
		s.interrupt(ctx, answer)
		return backends.Result{}, context.Cause(ctx)
	}
	gained, _ := s.journal.Gained() // A file that cannot be read has not gained the turn.
	recorded := readRecorded(gained)
	for _, call := range recorded.refused {
		answer.reportUnstarted(call.ID, call.Name, turn.ToolDenied)
	}
	saved := err == nil && recorded.endsWith(answer.lastTool, stream.MessageText())
	result, err := answer.result(ending, err)
	if err != nil || s.config.SessionMode == backends.SessionNone {
		return result, err
	}
	result.SessionID = s.id
	if saved {
		result.SessionFile = s.journal.Path
	}
	// Gemini counts the calls since the last load, and the limit is for each turn.
	s.loaded = s.limits.mostCalls == 0
	return result, nil
}

// catchUp brings Gemini in line with the setup.
func (s *session) catchUp(ctx context.Context) error {
	if !s.loaded {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	if s.model == s.setup.Model {
		return nil
	}
	s.model = s.setup.Model
	return s.conn.Call(ctx, "session/set_model", table{"sessionId": s.id, "modelId": s.model}, nil, jsonrpc.Ignore)
}

// checkServers looks, once a load, for MCP servers that failed. By the model's first word Gemini has tried them all.
func (s *session) checkServers(stream *backends.Stream) {
	if s.serversChecked || !s.trusted() {
		return
	}
	s.serversChecked = true
	log, _ := clihome.Read(filepath.Join(s.home.Dir, logFile)) // No log, no complaint.
	reportFailedServers(log, stream)
}

// interrupt lets Gemini end the turn itself. If it does not, closing the process will.
func (s *session) interrupt(ctx context.Context, answer *answer) {
	ctx, cancel := jsonrpc.Grace(ctx)
	defer cancel()
	ended := false
	if s.conn.Notify(ctx, "session/cancel", table{"sessionId": s.id}) == nil {
		_ = s.conn.Until(ctx, func(message jsonrpc.Message) (any, error) {
			ended = message.IsResponse()
			if !message.IsRequest() {
				answer.feed(message) // A tool may have started meanwhile.
			}
			return permissionReply{Outcome: outcome{Outcome: "cancelled"}}, nil
		}, func() bool { return ended })
	}
	if ended {
		answer.stream.AllToolsReported()
	}
}

type block struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data,omitempty"`
}

// notPlainText matches a message that Gemini would run as a command, or leave out when it loads the session.
var notPlainText = regexp.MustCompile(`^[\s\v\p{Z}\x{feff}]*(?:[/$?]|<session_context>|<hook_context>|$)`)

// wordJoiner is invisible, and unlike a space it is not trimmed away.
const wordJoiner = "\u2060"

func blocksOf(prompt backends.Prompt) (blocks []block) {
	if notPlainText.MatchString(prompt.Text) {
		blocks = append(blocks, block{Type: "text", Text: wordJoiner})
	}
	if prompt.Text != "" {
		blocks = append(blocks, block{Type: "text", Text: prompt.Text})
	}
	for _, image := range prompt.Images {
		blocks = append(blocks, block{Type: "image", MimeType: image.MimeType, Data: image.Data})
	}
	return blocks
}
