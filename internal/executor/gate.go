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
func (a *attempt) addGate(agent config.Agent) {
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
	mayDecide := policy.MayDecide(a.executor.source.Current(), approval.By, a.entry.Turn.ID)
	switch {
	case err != nil:
		return notApproved(err.Error())
	case approval.State == turn.ApprovalAllowed && !mayDecide:
		// As with a grant, the worker's own config has the last word.
		return notApproved("the worker's config does not let account " + approval.By + " approve it")
	case approval.State == turn.ApprovalAllowed:
		return backends.Decision{Allow: true}
	case approval.State == turn.ApprovalDenied:
		return backends.Decision{Reason: "The user denied this call. " + cmp.Or(approval.Reason, "Do not repeat it.")}
	default:
		return notApproved(approval.Reason)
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
