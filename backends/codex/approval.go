package codex

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/realpath"
	"github.com/turnpike/turnpike/backends/jsonrpc"
)

const (
	commandApproval = "item/commandExecution/requestApproval"
	patchApproval   = "item/fileChange/requestApproval"
)

// approvalRequest is the params of either request.
type approvalRequest struct {
	ItemID, Kind, Command, Cwd, Reason, GrantRoot string
	NetworkApprovalContext, AdditionalPermissions *struct{}
}

// question is a request of Codex's that has no reply yet.
type question struct {
	request  json.RawMessage
	action   backends.Action
	withdraw context.CancelFunc
	decided  chan backends.Decision
}

// ask starts to decide a request. The reply follows in passDecisions.
func (r *run) ask(ctx context.Context, message jsonrpc.Message) {
	ctx, withdraw := context.WithCancel(ctx)
	action, decision := r.judge(message)
	q := question{request: message.ID, action: action, withdraw: withdraw, decided: make(chan backends.Decision, 1)}
	r.questions[string(message.ID)] = q
	r.answer.tools.unapproved[action.ID] = backends.EndedUnapproved
	if decision != nil {
		q.decided <- *decision
		return
	}
	r.asking.Go(func() { q.decided <- r.answer.stream.Permit(ctx, action) })
}

// judge describes the call that a request is about. It also returns the decision, unless that is for the worker.
func (r *run) judge(message jsonrpc.Message) (backends.Action, *backends.Decision) {
	var request approvalRequest
	err := json.Unmarshal(message.Params, &request)
	tools := &r.answer.tools
	// Codex asks about a call again only to let it out of the sandbox.
	item, isFirst := tools.unasked[request.ItemID]
	delete(tools.unasked, request.ItemID)
	wantsMore := request.GrantRoot != "" || request.NetworkApprovalContext != nil ||
		request.AdditionalPermissions != nil
	switch {
	case err != nil || !isFirst || wantsMore || request.Kind != "" && request.Kind != "command":
		return backends.Action{ID: request.ItemID}, deny("It asks for more than the sandbox allows.")
	case message.Method == patchApproval:
		return r.judgePatch(item)
	default:
		return r.judgeCommand(request)
	}
}

func deny(reason string) *backends.Decision { return &backends.Decision{Reason: reason} }

func (r *run) judgePatch(item item) (backends.Action, *backends.Decision) {
	action := backends.Action{ID: item.ID, Name: ownTools[item.Type].Name, Input: item.input()}
	edit := restrictions.EditAllowed
	for _, path := range item.paths() {
		edit = max(edit, r.session.plan.Restrictions.JudgeEdit(path))
	}
	action.Unconfined = edit != restrictions.EditAllowed
	switch {
	case edit == restrictions.EditForbidden || len(item.Changes) == 0:
		return action, deny("It changes a path that must not be changed.")
	case edit == restrictions.EditAllowed && r.session.setup.Ask != backends.AskAlways:
		return action, &backends.Decision{Allow: true}
	}
	return action, nil
}

func (r *run) judgeCommand(request approvalRequest) (backends.Action, *backends.Decision) {
	plan := &r.session.plan
	program, script := unwrapShell(request.Command)
	action := backends.Action{ID: request.ItemID, Name: shell, Input: script}
	if plan.Restrictions.Sandboxed() && !r.staysInSandbox(request.ItemID) {
		return action, deny("No command may leave the sandbox. Run it without sandbox_permissions.")
	}
	if r.mayBeModelsOwn(program) {
		action.Input = request.Command
	}
	if request.Cwd != plan.WorkingDir {
		action.Input += "\n# in the folder " + request.Cwd
	}
	// A reason comes from a rule of the user's that wants a person to be asked.
	if action.Input == script && program != "" && request.Reason == "" {
		action.Command = script
	}
	return action, nil
}

// mayBeModelsOwn reports whether the model, which may name a shell, could have written that program itself.
func (r *run) mayBeModelsOwn(program string) bool {
	plan := &r.session.plan
	// The last two have links, such as /proc/self/cwd, that lead elsewhere for a command than for the worker.
	folders := []string{plan.WorkingDir, plan.Home.Temp, "/proc", "/dev"}
	return !filepath.IsAbs(program) || filepath.Clean(program) != program ||
		slices.ContainsFunc(folders, func(folder string) bool {
			return realpath.Contains(folder, program) || realpath.Contains(folder, realpath.Of(program))
		})
}

// staysInSandbox reports whether the model asked for nothing but the usual sandbox. Codex's request does not say, yet
// an approval would let the command write anywhere. So the model's own arguments are read from the session's file.
func (r *run) staysInSandbox(id string) bool {
	found, stays := false, true
	r.record.await(r.session.journal, longestRecord, func() bool {
		for _, call := range r.record.openCalls() {
			if call.id == id {
				wanted := gjson.Get(call.arguments, "sandbox_permissions").Str
				found, stays = true, stays && (wanted == "" || wanted == "use_default")
			}
		}
		return found
	})
	return found && stays
}

// passDecisions replies to each question that has been decided. An approval holds for this call alone.
func (r *run) passDecisions(ctx context.Context) error {
	for key, q := range r.questions {
		if len(q.decided) == 0 || ctx.Err() != nil {
			continue
		}
		decision := <-q.decided
		r.dropQuestion(key)
		reply := table{"decision": "accept"}
		if decision.Allow {
			delete(r.answer.tools.unapproved, q.action.ID)
		} else {
			reply["decision"] = "decline"
			r.answer.tools.unapproved[q.action.ID] = decision.Reason
			if err := r.explainDenial(ctx, q.action.ID, decision.Reason); err != nil {
				return err
			}
		}
		r.session.conn.Reply(ctx, q.request, reply)
	}
	return nil
}

// explainDenial adds a note that follows the call's output, which says only that the user rejected it.
func (r *run) explainDenial(ctx context.Context, id, reason string) error {
	note := table{"type": "input_text", "text": fmt.Sprintf("The tool call %s was denied: %s", id, reason)}
	items := []table{{"type": "message", "role": "developer", "content": []table{note}}}
	params := table{"threadId": r.session.thread, "items": items}
	return r.session.conn.Call(ctx, "thread/inject_items", params, nil, r.handler(ctx))
}

// dropQuestion forgets the question with that request id, and stops waiting for its decision.
func (r *run) dropQuestion(request string) {
	if q, open := r.questions[request]; open {
		q.withdraw()
		delete(r.questions, request)
	}
}

// endQuestions denies the calls that still wait.
func (r *run) endQuestions() {
	for request := range r.questions {
		r.dropQuestion(request)
	}
	r.asking.Wait()
	r.answer.tools.endUnapproved()
}
