package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	defaultRetryWindow = 600 * time.Second
	previewBytes       = 200
)

// Submit returns once the turn is stored. A request without a key gets a random one.
func (s *Service) Submit(ctx context.Context, account string, request turn.Request) (turn.Turn, error) {
	request = request.WithKey().WithoutNulls()
	if err := s.checkRequest(account, request); err != nil {
		return turn.Turn{}, err
	}
	entry, refusal := s.draft(account, &request, readCommand)
	if entry.Op == lanes.OpReset {
		earlier, done, err := s.alreadyDone(ctx, entry.Turn.ID, entry.Op, entry.Plan.Digest)
		if err != nil || done {
			earlier.Conversation = entry.Turn.Conversation
			return earlier, err
		}
	}
	payload := &lanes.Payload{Request: &request}
	if refusal == nil && entry.Op == "" {
		refusal = s.CheckSchemas(ctx, account, request.Tools, request.Schema, "schema")
	}
	if refusal == nil && request.Fork != "" {
		memory := &budget.Hold{Budget: budget.Copies, Account: account}
		defer memory.Release()
		refusal = s.fork(ctx, &entry, payload, memory)
	} else if refusal == nil {
		refusal = s.checkOwnResults(ctx, entry, request)
	}
	entry, _, err := s.accept(ctx, entry, payload, refusal)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.present(ctx, entry)
}

// draft routes a checked request and returns its first log entry. It also puts the request in the form that workers
// get. If it refuses the request, the entry still has its id and digest, so that accept can recognise a repeat.
func (s *Service) draft(
	account string, request *turn.Request, readOp func(*turn.Request) (lanes.Op, error),
) (lanes.Entry, error) {
	drafted := turn.Turn{
		ID: request.ID(account), Account: account, Conversation: request.ConversationName(),
		Priority: request.Priority, User: request.User,
		Metadata: request.Metadata, Preview: preview(*request), CreatedAt: s.fleet.Now(),
	}
	plan := lanes.Plan{
		Digest: digest(*request), RetryWindow: defaultRetryWindow, After: request.After,
		Seeds: len(request.History) > 0, Opens: request.Conversation == "",
		Stateless: request.Stateless, Attended: request.Attended, Approvals: request.Approvals,
	}
	refused := lanes.Entry{Turn: drafted, Plan: plan}
	if request.After != "" && request.After.Conversation() != drafted.ID.Conversation() {
		return refused, turn.Refuse(turn.CodeInvalid, "after names a turn of another conversation")
	}
	op, err := readOp(request)
	if err != nil {
		return refused, err
	}
	if op != "" {
		plan.Think = request.Think
		return lanes.Accept(drafted, plan, op, ""), nil
	}
	current := s.Config()
	agent, chain, err := policy.Route(current, account, *request)
	if err != nil {
		return refused, err
	}
	longestRun := s.options.Settings.Limits.Run
	drafted.Agent = agent.ID
	drafted.Ignored = ignoredBy(current, chain[0], *request)
	plan.Chain = chain
	askedTimeout := time.Duration(request.TimeoutSeconds) * time.Second
	plan.Timeout = min(cmp.Or(askedTimeout, agent.Timeout, longestRun), longestRun)
	if request.RetrySeconds != nil {
		plan.RetryWindow = time.Duration(*request.RetrySeconds) * time.Second
	}
	request.Images = slices.Clone(request.Images)
	for index, image := range request.Images {
		request.Images[index].MimeType = image.ContentType()
	}
	pinned := ""
	if len(agent.Workers) > 0 {
		pinned = agent.ID
	}
	entry := lanes.Accept(drafted, plan, "", pinned)
	entry.Needs = lanes.NeedsOf(*request)
	return entry, nil
}

// preview returns the start of the message. If there is none, it says what came instead.
func preview(request turn.Request) string {
	if strings.TrimSpace(request.Message) != "" {
		return clip.Text(request.Message, previewBytes)
	}
	var parts []string
	if count := len(request.ToolResults); count > 0 {
		parts = append(parts, fmt.Sprintf("(tool results: %d)", count))
	}
	for _, file := range request.Files {
		parts = append(parts, "(file: "+file.Name+")")
	}
	return clip.Text(strings.Join(parts, " "), previewBytes)
}

// readCommand returns the operation that a message asks for, or "" if it is for the model. A "/think LEVEL" before
// other text is no operation: it is taken out of the message, and sets the level for this request alone.
func readCommand(request *turn.Request) (lanes.Op, error) {
	request.Think = turn.Think(strings.ToLower(string(request.Think)))
	command, rest := turn.ParseCommand(request.Message)
	alone := request.MayBeCommand() && len(request.History) == 0 && request.Fork == "" && !request.Stateless
	if command == turn.CommandReset && alone {
		return lanes.OpReset, nil
	}
	if command != turn.CommandThink {
		return "", nil
	}
	word, rest := turn.FirstWord(rest)
	level, err := turn.ParseThink(cmp.Or(word, "(none given)"))
	switch {
	case err != nil && rest == "":
		return "", err
	case err == nil && rest != "":
		request.Think = level
		request.Message = rest
	case err == nil && alone:
		request.Think = level
		return lanes.OpThink, nil
	}
	return "", nil
}
