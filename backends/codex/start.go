package codex

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
)

// unreadNotifications are those that Codex is asked not to send, since they would only count against the output limits.
var unreadNotifications = []string{
	"item/commandExecution/outputDelta", "item/fileChange/outputDelta", "turn/diff/updated", "thread/status/changed",
	"thread/readState/changed", "thread/settings/updated",
}

// Start launches the app-server. It also opens the thread, unless that would connect to MCP servers.
func (s *session) Start(ctx context.Context) error {
	env, err := s.fillHome()
	if err != nil {
		return err
	}
	// The user's variables come after the skills', so that none of those replaces the provider's key. The model's
	// shell gets a skill's value all the same, through the thread's shell policy.
	env = backends.Config{}.Environ(nil, slices.Concat(s.setup.Env, s.plan.User.env, env)...)
	spec := process.Spec{Path: s.plan.Path, Args: []string{"app-server"}, Env: env, Dir: s.plan.Home.Empty}
	s.conn, err = startServer(ctx, s.plan.Launch.Host, spec)
	if err == nil {
		err = s.logIn(ctx)
	}
	if err == nil && len(s.setup.MCP) == 0 {
		err = s.open(ctx, map[string]mcpServer{})
	}
	return failureOf(err)
}

// fillHome puts the session, the login and the settings into the private home. It returns the variables that Codex
// needs to use them.
func (s *session) fillHome() (env []string, err error) {
	home, user := s.plan.Home, s.plan.User
	if resume := s.plan.Launch.Resume; resume != nil {
		fileName := func(id string) string { return `rollout-[0-9T-]+-` + id + `\.jsonl` }
		s.journal, err = clihome.Restore(*resume, filepath.Join(home.Dir, "sessions"), fileName)
		if err != nil {
			return nil, err
		}
		s.saved = resume.ID
	}
	if !s.login.handedOver() {
		if err := home.Link(loginFile, filepath.Join(user.home, loginFile)); err != nil {
			return nil, err
		}
	}
	settings, env := user.processSettings(s.login, s.setup, s.plan.WorkingDir)
	if err := s.plan.Restrictions.Install(home.Dir, settings); err != nil {
		return nil, err
	}
	encoded, err := toml.Marshal(settings)
	if err != nil {
		return nil, clihome.Unprepared(err)
	}
	env = append(env,
		restrictions.HomeVariable+"="+home.Dir,
		"CODEX_SQLITE_HOME="+home.Dir,
		"TMPDIR="+home.Temp,
		backends.TokenVariable+"="+s.plan.Launch.Token,
	)
	return env, clihome.Write(filepath.Join(home.Dir, restrictions.SettingsFile), encoded)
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
