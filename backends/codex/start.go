package codex

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// unreadNotifications would only count against the output limits.
var unreadNotifications = []string{
	"item/commandExecution/outputDelta", "item/fileChange/outputDelta", "turn/diff/updated", "thread/status/changed",
	"thread/readState/changed", "thread/settings/updated",
}

// Start launches the app-server in a private home and, unless that would connect to MCP servers, opens the thread.
func (d driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	s := &session{driver: d, launch: launch, setup: launch.Setup}
	var err error
	if s.path, err = d.executable(launch.Host); err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	if s.user, err = readUser(d.config, launch.Host); err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	if s.login = s.user.login(); s.login.Problem != "" {
		return nil, backends.Reported(turn.ClassAuth, "%s", s.login.Problem)
	}
	if s.restrictions, err = s.user.readRestrictions(s.setup); err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	env, err := s.furnish()
	if err != nil {
		return nil, err
	}
	// A skill's variable must not replace the provider's key. The shell gets the skill's value all the same.
	env = backends.Config{}.Environ(nil, slices.Concat(launch.Setup.Env, s.user.env, env)...)
	if s.conn, err = startServer(ctx, launch.Host, process.Spec{Path: s.path, Args: []string{"app-server"}, Env: env, Dir: s.home.Empty}); err != nil {
		return nil, failureOf(err)
	}
	if err = s.logIn(ctx); err == nil && len(s.setup.MCP) == 0 {
		err = s.open(ctx, map[string]mcpServer{})
	}
	if err != nil {
		s.Close()
		return nil, failureOf(err)
	}
	return s, nil
}

// furnish fills the private home, and returns the variables that lead Codex to it.
func (s *session) furnish() (env []string, err error) {
	if s.home, err = clihome.New(s.launch.Dir); err != nil {
		return nil, err
	}
	if s.workingDir, err = s.home.WorkingDir(s.setup); err != nil {
		return nil, err
	}
	if resume := s.launch.Resume; resume != nil {
		s.journal, err = clihome.Restore(*resume, filepath.Join(s.home.Dir, "sessions"), func(id string) string { return `rollout-[0-9T-]+-` + id + `\.jsonl` })
		if err != nil {
			return nil, err
		}
	}
	if !s.login.handedOver() {
		if err := s.home.Link(loginFile, filepath.Join(s.user.home, loginFile)); err != nil {
			return nil, err
		}
	}
	settings, env := s.user.processSettings(s.login, s.setup, s.workingDir)
	s.restrictions.apply(settings)
	if err := s.restrictions.writeRules(s.home.Dir); err != nil {
		return nil, err
	}
	if err := s.restrictions.hooks.install(s.home.Dir, settings); err != nil {
		return nil, err
	}
	encoded, err := toml.Marshal(settings)
	if err != nil {
		return nil, clihome.Unprepared(err)
	}
	env = append(env, homeVariable+"="+s.home.Dir, "CODEX_SQLITE_HOME="+s.home.Dir, "TMPDIR="+s.home.Temp, backends.TokenVariable+"="+s.launch.Token)
	return env, clihome.Write(filepath.Join(s.home.Dir, settingsFile), encoded)
}

// startServer runs an app-server and greets it.
func startServer(ctx context.Context, host backends.Host, spec process.Spec) (*jsonrpc.Conn, error) {
	conn, err := jsonrpc.Start(host.Guard, "codex", spec)
	if err != nil {
		return nil, err
	}
	hello := table{
		"clientInfo": table{"name": "turnpike", "version": "1"},
		// Choosing no execution environment is part of the experimental API.
		"capabilities": table{"experimentalApi": true, "optOutNotificationMethods": unreadNotifications},
	}
	if err = conn.Call(ctx, "initialize", hello, nil, jsonrpc.Ignore); err == nil {
		err = conn.Notify(ctx, "initialized", nil)
	}
	if err != nil {
		conn.Child().Stop()
		return nil, err
	}
	return conn, nil
}

// open starts the thread, or resumes the restored one, and connects its MCP servers.
func (s *session) open(ctx context.Context, servers map[string]mcpServer) error {
	if err := s.checkHooks(ctx); err != nil {
		return err
	}
	skills, err := s.skillsOff(ctx)
	if err != nil {
		return err
	}
	var system string
	if s.driver.Traits().TakesSystem {
		system = s.setup.System
	}
	if err := s.home.WriteSystem(system); err != nil {
		return err
	}
	provider, _ := s.user.quickProvider(s.login)
	method, params := "thread/start", table{
		"model": s.setup.Model, "modelProvider": provider, "cwd": s.workingDir, "approvalPolicy": "never",
		// These hold secrets, so they go over the pipe and into no file.
		"config": table{
			"model_instructions_file": s.home.SystemFile, "mcp_servers": servers, "skills.config": skills,
			"shell_environment_policy": s.user.shellPolicy(s.setup, s.restrictions.environment),
		},
	}
	s.restrictions.sandbox.choose(params)
	resume := s.launch.Resume
	if resume != nil {
		method, params["threadId"], params["excludeTurns"] = "thread/resume", resume.ID, true
	} else {
		s.confine(params)
	}
	var opened struct{ Thread struct{ ID, Path string } }
	err = s.conn.Call(ctx, method, params, &opened, s.between(ctx))
	if s.unapplied != nil {
		return s.unapplied
	}
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return openFailure(refusal, resume != nil)
	}
	switch {
	case err != nil:
		return err
	case opened.Thread.ID == "" || opened.Thread.Path == "":
		return backends.Reported(turn.ClassFormat, "codex opened a thread without an id or a file")
	case resume == nil:
		s.journal = &clihome.Journal{Path: opened.Thread.Path}
	case opened.Thread.ID != resume.ID:
		return clihome.Lost("the file of session %s holds another, %.80s", resume.ID, opened.Thread.ID)
	}
	s.thread = opened.Thread.ID
	return s.checkFeatures(ctx)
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
	err := s.conn.Call(ctx, "experimentalFeature/list", table{"threadId": s.thread}, &features, s.between(ctx))
	if _, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return nil // Without the list, a call that goes through still shows it.
	}
	for _, feature := range features.Data {
		if feature.Enabled && slices.Contains(toolFeatures, feature.Name) {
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

// skillsOff disables each skill that Codex finds by itself. Even an unlisted one is sent when a message has $its-name.
func (s *session) skillsOff(ctx context.Context) ([]skillSwitch, error) {
	var found struct {
		Data []struct{ Skills []struct{ Path string } }
	}
	err := s.conn.Call(ctx, "skills/list", table{"cwds": []string{s.workingDir}, "forceReload": true}, &found, s.between(ctx))
	switches := []skillSwitch{}
	for _, folder := range found.Data {
		for _, skill := range folder.Skills {
			switches = append(switches, skillSwitch{Path: skill.Path})
		}
	}
	return switches, err
}
