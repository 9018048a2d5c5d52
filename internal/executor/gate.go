package executor

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/shell"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// maxListBytes bounds how much of tools.exec.allow a denial tells the model.
const maxListBytes = 1000

func modeOf(entry lanes.Entry) policy.Mode {
	return policy.Mode{Stateless: entry.Plan.Stateless, Approvals: entry.Plan.Approvals}
}

// addGate gives the job its policy, and what keeps the model's tools within that.
func (a *attempt) addGate(agent config.Agent) error {
	job := &a.job
	tools := policy.ToolsOf(agent, a.provider.traits(), modeOf(a.entry))
	job.Setup.Policy, job.Setup.Ask = tools.Policy, tools.Ask
	job.Secrets = a.executor.secretsOnce(a.snapshot.config)
	if tools.Policy != backends.PolicyDeny {
		job.Setup.Hidden = hiddenPaths(a.executor.settings, a.snapshot.config)
	}
	if tools.Ask != backends.AskNever {
		job.Permit = func(ctx context.Context, action backends.Action) backends.Decision {
			return a.permit(ctx, tools, action)
		}
	}
	// A workspace stays open even in a hidden folder, so here nothing of that folder would be hidden.
	hides := a.provider.traits().Hides
	if tools.Policy != backends.PolicyDeny && hides != nil && hides(tools.Policy) &&
		policy.FollowLinks(job.Setup.Workspace) == policy.FollowLinks(a.executor.settings.DataDir) {
		return backends.Reported(turn.ClassInvalid, "the workspace of agent %q is the worker's data folder, "+
			"whose tokens its tools must not read; give it another folder", agent.ID)
	}
	return nil
}

// permit decides whether a tool call may run: by the list, or else by asking a person.
func (a *attempt) permit(ctx context.Context, tools policy.Tools, action backends.Action) backends.Decision {
	switch {
	case shell.Allows(tools.Allow, action.Command):
		return backends.Decision{Allow: true}
	case !tools.AsksPerson:
		return backends.Decision{Reason: describeList(tools.Allow)}
	case strings.TrimSpace(action.Input) == "":
		return notApproved("the CLI did not say what it would do")
	}
	approval, err := a.claim.Ask(ctx, action.Name, action.Input, a.executor.settings.ApprovalWait)
	switch {
	case err != nil:
		return notApproved(err.Error())
	case approval.State == turn.ApprovalAllowed:
		return a.checkApprover(approval.By, action)
	case approval.State == turn.ApprovalDenied:
		return backends.Decision{Reason: "The user denied this call. " + cmp.Or(approval.Reason, "Do not repeat it.")}
	default:
		return notApproved(approval.Reason)
	}
}

// checkApprover allows an approved call if its account may approve it. As with a grant, the worker's own config has the
// last word, and that may have changed since the attempt began.
func (a *attempt) checkApprover(account string, action backends.Action) backends.Decision {
	cfg := a.executor.source.Current()
	confined := a.provider.traits().ConfinesCommands && !action.Unconfined
	switch {
	case !policy.MayDecide(cfg, account, a.entry.Turn.ID):
		return notApproved("the worker's config does not let account " + account + " approve it")
	case !confined && !policy.MayReadWorkerFiles(cfg, account):
		return notApproved("it would run outside any sandbox, which account " + account +
			" may approve only with mayReadWorkerFiles")
	default:
		return backends.Decision{Allow: true}
	}
}

func notApproved(cause string) backends.Decision {
	return backends.Decision{Reason: "This call was not approved, and did not run: " + cause + "."}
}

// describeList tells the model why a call is denied, and what it may run instead.
func describeList(allow []shell.Prefix) string {
	const denial = "This call is not on the list of allowed commands, and nobody is there to approve it."
	if len(allow) == 0 {
		return denial
	}
	quoted := make([]string, len(allow))
	for index, prefix := range allow {
		quoted[index] = strconv.Quote(prefix.Text)
	}
	return fmt.Sprintf("%s An allowed command stands alone, with no pipe, list, redirection or substitution, "+
		"and starts with one of: %s.", denial, clip.Text(strings.Join(quoted, ", "), maxListBytes))
}
