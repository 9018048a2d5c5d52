package gemini

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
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
	s := &session{token: launch.Token, setup: launch.Setup, startModel: launch.Setup.Model}
	env, err := s.furnish(launch, user)
	if err != nil {
		return nil, err
	}
	// The path is relative because Gemini cuts this flag's value at commas, which the data folder's path may hold.
	policy := filepath.Join("..", filepath.Base(s.home.Dir), policyFile)
	s.conn, err = jsonrpc.Start(launch.Host.Guard, "gemini", process.Spec{
		Path: path, Args: []string{"--acp", "--model=" + s.startModel, "--policy=" + policy},
		// Gemini reads project settings where it starts, and not again for a session that it loads.
		Dir: s.home.Empty, Env: intrusiveVariables.Environ(user.env, slices.Concat(env, compileCache(launch.Host))...),
	})
	if err != nil {
		return nil, err
	}
	err = s.conn.Call(ctx, "initialize", table{"protocolVersion": 1, "clientCapabilities": jsonrpc.Empty{}}, nil, refuseLoginPrompt)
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

// furnish fills the private home, and returns the variables that lead Gemini to it.
func (s *session) furnish(launch backends.Launch, user user) (env []string, err error) {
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
	settings, settingsErr := json.Marshal(user.privateSettings(s.setup))
	projects, projectsErr := json.Marshal(table{"projects": table{s.workingDir: projectSlug}})
	policy, policyErr := toml.Marshal(table{"rule": policyRules(s.setup.Policy)})
	if err := errors.Join(settingsErr, projectsErr, policyErr); err != nil {
		return nil, clihome.Unprepared(err)
	}
	env, script := skillVariables(s.setup.Env)
	for path, data := range map[string][]byte{
		filepath.Join(dir, "settings.json"): settings, filepath.Join(dir, "projects.json"): projects,
		filepath.Join(s.home.Dir, policyFile): policy, filepath.Join(s.home.Dir, skillsFile): script,
		// The search for a .env file ends here, before it reaches the parent folders.
		filepath.Join(s.home.Empty, homeFolder, ".env"): nil,
	} {
		if err := clihome.Write(path, data); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{oauthFile, accountsFile, keychainFile} {
		if err := s.home.Link(filepath.Join(homeFolder, name), filepath.Join(user.dir, name)); err != nil {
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
	params := table{"sessionId": s.id, "cwd": s.workingDir, "mcpServers": mcpServers(s.setup, s.token)}
	if err := s.conn.Call(ctx, "session/load", params, nil, refuseLoginPrompt); err != nil {
		return err
	}
	s.loaded, s.model, s.serversChecked = true, s.startModel, false
	// Loading appends every earlier answer again in another form, which each later load derives anew anyway.
	return s.journal.DropUnseen()
}
