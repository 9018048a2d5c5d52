package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
)

type doctorCommand struct {
	Live bool `help:"Also run one real turn on each usable backend, which spends a few tokens."`
}

// severity is how much a line of the report matters.
type severity string

const (
	severityOK severity = "ok"
	// severityNote marks what may well be meant, such as a CLI that is not logged in and not in use.
	severityNote    severity = "note"
	severityProblem severity = "problem"
)

// check is one line of doctor's report.
type check struct {
	Severity severity `json:"verdict"`
	Subject  string   `json:"subject"`
	Detail   string   `json:"detail"`
}

// checkup is one run of doctor.
type checkup struct {
	in       *invocation
	settings settings.Settings
	problems int
	// role is what the login to an external NATS is for.
	role jetstream.Role
	// unsuitable says that the services would refuse to start on the external NATS.
	unsuitable bool
}

func (c doctorCommand) Run(in *invocation) error {
	u := &checkup{in: in}
	var err error
	if u.settings, err = app.LoadSettings(); err != nil {
		u.add(severityProblem, "settings", err.Error())
		return program.Usage(errReported)
	}
	ctx := in.interruptible()
	cfg, err := app.LoadConfig(u.settings)
	if err != nil {
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			u.add(severityProblem, "config", fault)
		}
		return program.Usage(errReported)
	}
	u.add(severityOK, "config", cmp.Or(cfg.Path, "no file; the bundled defaults apply"))
	if len(cfg.Ignored) > 0 {
		u.add(severityNote, "config", "ignored, since they are not Turnpike's: "+strings.Join(cfg.Ignored, ", "))
	}
	u.checkRoutes(cfg)
	usable := u.checkBackends(ctx, cfg)
	u.checkWorkspaces(cfg)
	for _, problem := range executor.InspectAgents(u.settings, cfg) {
		u.add(severityProblem, "agents", problem)
	}
	reachable := u.checkServer(ctx, cfg) && u.checkFleet(c.Live)
	if reachable && c.Live {
		if err := u.checkLive(ctx, cfg, usable); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if u.unsuitable {
		return program.Usagef("found %s", count(u.problems, "problem"))
	}
	if u.problems > 0 {
		return fmt.Errorf("found %s", count(u.problems, "problem"))
	}
	return nil
}

// add prints a check at once, since the next may take a while.
func (u *checkup) add(severity severity, subject, detail string) {
	if severity == severityProblem {
		u.problems++
	}
	if u.in.JSON {
		u.in.printJSON(check{Severity: severity, Subject: subject, Detail: detail})
	} else {
		u.in.printf("%-7s  %-18s  %s", severity, oneLine(subject), oneLine(detail))
	}
}

// checkRoutes names the configured models that cannot run. That is a problem only for an agent that has no other.
func (u *checkup) checkRoutes(cfg *config.Config) {
	for _, skipped := range cfg.Skipped {
		u.add(severityNote, "config", skipped)
	}
	for _, id := range cfg.AgentIDs() {
		agent := cfg.Agents[id]
		canRun := func(ref string) bool { return cfg.CheckRoute(agent, ref) == nil }
		if len(agent.Chain) > 0 && !slices.ContainsFunc(agent.Chain, canRun) {
			u.add(severityProblem, "agents", "none of the models of agent "+id+" can run; give it another")
		}
	}
}

// checkBackends returns the providers that this host can run.
func (u *checkup) checkBackends(ctx context.Context, cfg *config.Config) (usable []string) {
	findings, err := executor.Inspect(ctx, u.settings, cfg)
	if err != nil {
		u.add(severityProblem, "worker", err.Error())
	}
	var absent []string
	for _, finding := range findings {
		ifMissing := severityNote
		if isWanted(finding.Provider, u.settings, cfg) {
			ifMissing = severityProblem
		}
		found := strings.TrimSpace(finding.Install.Path + " " + finding.Install.Version)
		switch {
		case finding.Err != nil && ifMissing == severityNote && isAbsent(cfg, finding.Provider):
			absent = append(absent, finding.Provider)
		case finding.Err != nil:
			u.add(ifMissing, finding.Provider, finding.Err.Error())
		case finding.Login.Problem != "":
			u.add(ifMissing, finding.Provider, joinFacts(found, finding.Login.Problem))
		case finding.Login.Source != "":
			found = joinFacts(found, "login from "+finding.Login.Source)
			fallthrough
		default:
			u.add(severityOK, finding.Provider, cmp.Or(found, "ready"))
			usable = append(usable, finding.Provider)
		}
	}
	if len(absent) > 0 {
		u.add(severityOK, "not installed", strings.Join(absent, ", "))
	}
	return usable
}

// isAbsent reports whether a provider is a bundled CLI that is not on the PATH, and that the config names no path for.
func isAbsent(cfg *config.Config, id string) bool {
	provider := cfg.Providers[id]
	command := provider.Config.Command
	_, err := provider.Config.LookPath(id, os.Environ())
	return command != "" && command == provider.Backend.Defaults.Command && err != nil
}

func (u *checkup) checkWorkspaces(cfg *config.Config) {
	for _, missing := range executor.InspectWorkspaces(u.settings, cfg) {
		ifMissing := severityProblem
		advice := "a worker here leaves its turns to others until that is a folder"
		if missing.Absent && u.settings.NATSURL == "" {
			ifMissing = severityNote
			advice += "; `turnpike serve` or `agent` creates it if there is no other worker"
		} else if missing.Absent && len(cfg.Agents[missing.Agent].Workers) == 0 {
			ifMissing = severityNote
		}
		u.add(ifMissing, "agents", fmt.Sprintf("the workspace of agent %s: %v; %s", missing.Agent, missing.Err, advice))
	}
}

// isWanted reports whether the settings or the config count on this host to run a provider.
func isWanted(provider string, settings settings.Settings, cfg *config.Config) bool {
	if len(settings.WorkerBackends) > 0 {
		return slices.Contains(settings.WorkerBackends, provider)
	}
	return slices.ContainsFunc(namedModels(cfg), isOf(provider))
}

// namedModels returns the models that the config routes to or allows, the default agent's first.
func namedModels(cfg *config.Config) []string {
	models := slices.Clone(cfg.Agents[cfg.DefaultAgent].Chain)
	for _, id := range slices.Sorted(maps.Keys(cfg.Agents)) {
		models = append(models, cfg.Agents[id].Chain...)
	}
	for _, model := range cfg.Models {
		models = append(models, cfg.Agents[cfg.DefaultAgent].RunsAs(model.Ref))
	}
	return models
}

func isOf(provider string) func(model string) bool {
	return func(model string) bool { return strings.HasPrefix(model, provider+"/") }
}

func joinFacts(first, second string) string { return strings.TrimPrefix(first+"; "+second, "; ") }
