package codex

import (
	"context"
	"errors"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// open starts the thread, or resumes the restored one, and connects its MCP servers.
func (s *session) open(ctx context.Context, servers map[string]mcpServer) error {
	if err := s.checkHooks(ctx); err != nil {
		return err
	}
	skills, err := s.skillsOff(ctx)
	if err != nil {
		return err
	}
	if err := s.plan.Home.WriteSystem(s.setup.System); err != nil {
		return err
	}
	if err := s.offerFunctions(servers); err != nil {
		return err
	}
	method, params := "thread/start", s.threadParams(servers, skills)
	resuming := s.saved != ""
	if resuming {
		method = "thread/resume"
		params["threadId"] = s.saved
		params["excludeTurns"] = true
	} else {
		s.confine(params)
	}
	var opened struct{ Thread struct{ ID, Path string } }
	err = s.call(ctx, method, params, &opened)
	if s.rulesError != nil {
		return s.rulesError
	}
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return openFailure(refusal, resuming)
	}
	switch {
	case err != nil:
		return err
	case opened.Thread.ID == "" || opened.Thread.Path == "":
		return backends.Reported(turn.ClassFormat, "codex opened a thread without an id or a file")
	case !resuming:
		s.journal = &clihome.Journal{Path: opened.Thread.Path}
	case opened.Thread.ID != s.saved:
		return clihome.Lost("the file of session %s holds another, %.80s", s.saved, opened.Thread.ID)
	}
	s.thread = opened.Thread.ID
	return s.checkFeatures(ctx)
}

// threadParams returns the params that starting and resuming a thread have in common.
func (s *session) threadParams(servers map[string]mcpServer, skills []skillSwitch) table {
	user, restricted := s.plan.User, &s.plan.Restrictions
	provider, _ := user.providerWithOneRetry(s.login)
	// Some of these hold secrets, so they go over the pipe and into no file.
	config := table{
		"model_instructions_file":  s.plan.Home.SystemFile,
		"mcp_servers":              servers,
		"skills.config":            skills,
		"shell_environment_policy": restricted.ShellPolicy(user.env, s.setup.Env, user.secretVariables()),
	}
	// The tools of these namespaces are called by the model itself, and not from a script or after a search.
	var direct []string
	if len(s.offered) > 0 {
		direct = append(direct, callerNamespace)
	}
	if restricted.Asks() && restricted.Sandboxed() {
		direct = append(direct, "functions") // A script's command has no record that staysInSandbox could check.
	}
	if direct != nil {
		config["features.code_mode.direct_only_tool_namespaces"] = direct
	}
	if s.uncut {
		config["tool_output_token_limit"] = noLimit
	}
	params := table{
		"model": s.setup.Model, "modelProvider": provider, "cwd": s.plan.WorkingDir, "config": config,
		"approvalPolicy": "never",
	}
	if restricted.Asks() {
		params["approvalPolicy"], params["approvalsReviewer"] = "untrusted", "user"
	}
	restricted.ChooseSandbox(params)
	return params
}

// checkHooks asks Codex whether it will run the user's hooks.
func (s *session) checkHooks(ctx context.Context) error {
	if !s.plan.Restrictions.HasHooks() {
		return nil
	}
	var list restrictions.HookList
	if err := s.call(ctx, "hooks/list", table{"cwds": []string{s.plan.WorkingDir}}, &list); err != nil {
		return err
	}
	if err := s.plan.Restrictions.CheckHooks(list, s.plan.Home.Dir); err != nil {
		return clidriver.Unavailable(err)
	}
	return nil
}

// checkFeatures asks Codex whether the tools that the policy turns off are off.
func (s *session) checkFeatures(ctx context.Context) error {
	if clihome.HasTools(s.setup.Policy) {
		return nil
	}
	var features struct {
		Data []struct {
			Name    string
			Enabled bool
		}
	}
	err := s.call(ctx, "experimentalFeature/list", table{"threadId": s.thread}, &features)
	if _, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return nil // Without the list, a tool that is on is still noticed when the model calls it.
	}
	for _, feature := range features.Data {
		if feature.Enabled && slices.Contains(restrictions.ToolFeatures, feature.Name) {
			s.toolOn = feature.Name
		}
	}
	return err
}

// confine takes the execution environment from a thread or turn without tools. A read-only sandbox alone would let
// apply_patch tell the model whether a file holds a line.
func (s *session) confine(params table) {
	if !clihome.HasTools(s.setup.Policy) {
		params["environments"] = []table{}
	}
}

type skillSwitch struct {
	Path    string `json:"path"`
	Enabled bool   `json:"enabled"`
}

// skillsOff disables each skill that Codex finds by itself. Leaving them out of the system prompt is not enough: Codex
// sends a skill to the model whenever a message has "$" and its name.
func (s *session) skillsOff(ctx context.Context) ([]skillSwitch, error) {
	var found struct {
		Data []struct{ Skills []struct{ Path string } }
	}
	err := s.call(ctx, "skills/list", table{"cwds": []string{s.plan.WorkingDir}, "forceReload": true}, &found)
	switches := []skillSwitch{}
	for _, folder := range found.Data {
		for _, skill := range folder.Skills {
			switches = append(switches, skillSwitch{Path: skill.Path})
		}
	}
	return switches, err
}
