package gemini

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

const (
	policyFile = "policy.toml"
	logFile    = "debug.log"
	skillsFile = "skills.sh"
	// projectSlug names the folder of the session, which Gemini would otherwise derive from the working folder.
	projectSlug = "session"
)

// intrusiveVariables would make Gemini relaunch in a container, attach to an editor, or write or send its prompts.
var intrusiveVariables = backends.Config{ClearEnv: []string{
	"GEMINI_SANDBOX*", "GEMINI_CLI_IDE_*", "GEMINI_TELEMETRY_*", "GEMINI_WRITE_SYSTEM_MD", "GEMINI_RESTRICTED_MODE", "DEBUG", "DEBUG_MODE",
}}

// Start launches Gemini in a private home and, unless that would connect to MCP servers, loads the session.
func (d driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	path, err := d.config.LookPath(providerID, launch.Host.Env)
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	user, err := readUser(d.config, launch.Host)
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	if problem := user.login().Problem; problem != "" {
		return nil, backends.Reported(turn.ClassAuth, "%s", problem)
	}
	s := &session{config: d.config, host: launch.Host, path: path, user: user, token: launch.Token}
	s.setup = withSystemRule(d.config, launch.Setup)
	if s.limits, err = readRestrictions(user, s.setup); err != nil {
		return nil, err
	}
	if s.env, err = s.furnish(launch); err != nil {
		return nil, err
	}
	err = s.spawn(ctx)
	if err == nil && len(s.setup.MCP) == 0 {
		err = s.load(ctx)
	}
	s.home.ReturnLogins()
	if err != nil {
		s.Close()
		return nil, failureOf(err)
	}
	return s, nil
}

// withSystemRule applies systemPromptWhen. "first" is as "always", since Gemini keeps no prompt with a session.
func withSystemRule(config backends.Config, setup backends.Setup) backends.Setup {
	if config.SystemPromptWhen == backends.SystemNever {
		setup.System = ""
	}
	return setup
}

// spawn starts the process, with the settings and policy that follow from the restrictions.
func (s *session) spawn(ctx context.Context) error {
	settings, settingsErr := json.Marshal(s.user.privateSettings(s.setup, s.limits))
	policy, policyErr := s.limits.policyFile(s.setup.Policy)
	if err := cmp.Or(
		clihome.Unprepared(errors.Join(settingsErr, policyErr)),
		clihome.Write(filepath.Join(s.home.Dir, homeFolder, settingsFile), settings),
		clihome.Write(filepath.Join(s.home.Dir, policyFile), policy),
		clihome.Write(filepath.Join(s.home.Dir, logFile), nil),
	); err != nil {
		return err
	}
	// The path is relative because Gemini cuts --policy at commas, which the data folder's path may hold.
	home := filepath.Join("..", filepath.Base(s.home.Dir))
	env := intrusiveVariables.Environ(s.user.env, slices.Concat(s.env, compileCache(s.host))...)
	probe, err := geminiprobe.InstallForACP(s.home.Dir, env)
	if err != nil {
		return clihome.Unprepared(err)
	}
	s.startModel, s.loaded = s.setup.Model, false
	conn, err := jsonrpc.Start(s.host.Guard, "gemini", process.Spec{
		Path: s.path, Args: []string{"--acp", "--model=" + s.startModel, "--policy=" + filepath.Join(home, policyFile)},
		// Gemini reads project settings where it starts, and not again for a session that it loads.
		Dir: s.home.Empty, Env: append(env, probe...),
	})
	if err != nil {
		return err
	}
	s.conn = conn
	params := table{"protocolVersion": 1, "clientCapabilities": jsonrpc.Empty{}}
	return conn.Call(ctx, "initialize", params, nil, refuseLoginPrompt)
}

// furnish fills the private home, and returns the variables that lead Gemini to it.
func (s *session) furnish(launch backends.Launch) (env []string, err error) {
	if s.home, err = clihome.New(launch.Dir); err != nil {
		return nil, err
	}
	if s.workingDir, err = s.home.WorkingDir(s.setup); err != nil {
		return nil, err
	}
	dir := filepath.Join(s.home.Dir, homeFolder)
	if err := s.placeSession(launch.Resume, filepath.Join(dir, "tmp", projectSlug, "chats")); err != nil {
		return nil, err
	}
	projects, err := json.Marshal(table{"projects": table{s.workingDir: projectSlug}})
	if err != nil {
		return nil, clihome.Unprepared(err)
	}
	env, script := skillVariables(s.setup.Env)
	for path, data := range map[string][]byte{
		filepath.Join(dir, "projects.json"):   projects,
		filepath.Join(s.home.Dir, skillsFile): script,
		// The search for a .env file ends here, before it reaches the parent folders.
		filepath.Join(s.home.Empty, homeFolder, ".env"): nil,
	} {
		if err := clihome.Write(path, data); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{oauthFile, accountsFile, keychainFile} {
		if err := s.home.Link(filepath.Join(homeFolder, name), filepath.Join(s.user.dir, name)); err != nil {
			return nil, err
		}
	}
	if script != nil {
		env = append(env, "BASH_ENV="+filepath.Join(s.home.Dir, skillsFile))
	}
	if s.trusted() {
		env = append(env, "GEMINI_DEBUG_LOG_FILE="+filepath.Join(s.home.Dir, logFile))
	}
	return append(env,
		"GEMINI_CLI_HOME="+s.home.Dir, "TMPDIR="+s.home.Temp, systemVariable+"="+s.home.SystemFile, "NO_BROWSER=true",
		trustVariable+"="+strconv.FormatBool(s.trusted()), backends.TokenVariable+"="+s.token,
	), s.home.WriteSystem(s.setup.System)
}

// trusted reports whether Gemini is told to trust its folder. It starts MCP servers only in a folder that it trusts.
func (s *session) trusted() bool { return len(s.setup.MCP) > 0 }

// load makes Gemini read the session's file and the system prompt, and connect the MCP servers.
func (s *session) load(ctx context.Context) error {
	if err := s.home.WriteSystem(s.setup.System); err != nil {
		return err
	}
	// The history that Gemini replays before it responds is of no use.
	params := table{"sessionId": s.id, "cwd": s.workingDir, "mcpServers": mcpServers(s.setup, s.limits, s.token)}
	if err := s.conn.Call(ctx, "session/load", params, nil, refuseLoginPrompt); err != nil {
		return err
	}
	s.loaded, s.model, s.serversChecked = true, s.startModel, false
	// Loading appends every earlier answer again in another form, which each later load derives anew anyway.
	return s.journal.DropUnseen()
}
