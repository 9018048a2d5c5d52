package gemini

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/callerserver"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/process"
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
	"GEMINI_SANDBOX*", "GEMINI_CLI_IDE_*", "GEMINI_TELEMETRY_*", "GEMINI_WRITE_SYSTEM_MD", "GEMINI_RESTRICTED_MODE",
	"DEBUG", "DEBUG_MODE",
}}

// Start launches Gemini. It also loads the session, unless that would connect to MCP servers.
func (s *session) Start(ctx context.Context) error {
	if err := s.fillHome(); err != nil {
		return err
	}
	env, err := s.environment()
	if err != nil {
		return err
	}
	// The path is relative because Gemini cuts --policy at commas, which the data folder's path may hold.
	policy := filepath.Join("..", filepath.Base(s.plan.Home.Dir), policyFile)
	s.client, err = acp.Connect(s.plan.Launch.Host.Guard, "gemini", process.Spec{
		Path: s.plan.Path,
		Args: []string{"--acp", "--model=" + s.setup.Model, "--policy=" + policy, "--approval-mode=default"},
		Env:  env,
		// Gemini reads project settings where it starts, and not again for a session that it loads.
		Dir: s.plan.Home.Empty,
	})
	if err != nil {
		return err
	}
	s.client.Watch = refuseLoginPrompt
	err = s.client.Initialize(ctx)
	// A session that goes on with functions is likely to get results, which are written before it is loaded.
	if err == nil && len(s.setup.MCP) == 0 && (s.plan.Launch.Resume == nil || len(s.setup.Functions) == 0) {
		err = s.load(ctx)
	}
	return failureOf(err)
}

// fillHome puts the session, the settings, the policy and links to the login into the private home.
func (s *session) fillHome() error {
	home, user := s.plan.Home, s.plan.User
	dir := filepath.Join(home.Dir, restrictions.Folder)
	settings := user.privateSettings(s.setup, s.plan.Restrictions, s.aliases)
	projects := table{"projects": table{s.plan.WorkingDir: projectSlug}}
	err := cmp.Or(
		s.placeSession(filepath.Join(dir, "tmp", projectSlug, "chats")),
		clihome.WriteJSON(filepath.Join(dir, restrictions.SettingsFile), settings),
		clihome.WriteJSON(filepath.Join(dir, "projects.json"), projects),
		clihome.Write(filepath.Join(home.Dir, logFile), nil),
		// This empty file ends Gemini's search for a .env file before it reaches the parent folders.
		clihome.Write(filepath.Join(home.Empty, restrictions.Folder, ".env"), nil),
		s.writeSetup(),
	)
	for _, name := range []string{oauthFile, accountsFile, keychainFile} {
		err = cmp.Or(err, home.Link(filepath.Join(restrictions.Folder, name), filepath.Join(user.dir, name)))
	}
	return err
}

// writeSetup writes the files that Gemini reads again at each load: the policy and the system prompt.
func (s *session) writeSetup() error {
	var functions []string
	for _, function := range offered(s.setup) {
		functions = append(functions, functionPrefix+function.Name)
	}
	policy, err := s.plan.Restrictions.PolicyFile(s.setup.Policy, functions...)
	if err != nil {
		return clihome.Unprepared(err)
	}
	home := s.plan.Home
	return cmp.Or(clihome.Write(filepath.Join(home.Dir, policyFile), policy), home.WriteSystem(systemOf(s.setup)))
}

// environment returns Gemini's variables, and writes the scripts that two of them name.
func (s *session) environment() ([]string, error) {
	home := s.plan.Home
	own, script := skillVariables(s.setup.Env)
	if script != nil {
		path := filepath.Join(home.Dir, skillsFile)
		if err := clihome.Write(path, script); err != nil {
			return nil, err
		}
		own = append(own, "BASH_ENV="+path)
	}
	if s.trusted() {
		own = append(own, "GEMINI_DEBUG_LOG_FILE="+filepath.Join(home.Dir, logFile))
	}
	own = append(own,
		homeVariable+"="+home.Dir,
		"TMPDIR="+home.Temp,
		systemVariable+"="+home.SystemFile,
		"NO_BROWSER=true",
		trustVariable+"="+strconv.FormatBool(s.trusted()),
		backends.TokenVariable+"="+s.plan.Launch.Token,
	)
	env := intrusiveVariables.Environ(s.plan.User.env, slices.Concat(own, compileCache(s.plan.Launch.Host))...)
	probe, err := geminiprobe.InstallForACP(home.Dir, env)
	return append(env, probe...), clihome.Unprepared(err)
}

// trusted reports whether Gemini is told to trust its folder.
func (s *session) trusted() bool { return needsTrust(s.plan.Launch.Setup) }

// needsTrust reports whether a setup has MCP servers, which Gemini starts only in a folder that it trusts.
func needsTrust(setup backends.Setup) bool { return len(setup.MCP) > 0 || len(setup.Functions) > 0 }

// load makes Gemini read the session's file and the system prompt, and connect the MCP servers.
func (s *session) load(ctx context.Context) error {
	if err := s.writeSetup(); err != nil {
		return err
	}
	servers := mcpServers(s.plan.Restrictions.Offered(s.setup.MCP), s.setup.Workspace, s.plan.Launch.Token)
	if functions := offered(s.setup); len(functions) > 0 {
		if s.caller == nil {
			var err error
			if s.caller, err = callerserver.Start(s.plan.Launch.Token, functions); err != nil {
				return clidriver.Unavailable(err)
			}
		}
		s.caller.Offer(functions)
		servers = append(servers, s.caller.Entry())
	}
	if err := s.client.LoadSession(ctx, s.id, s.plan.WorkingDir, servers); err != nil {
		return err
	}
	s.loaded = true
	s.serversChecked = false
	// Each load goes back to the model on the command line.
	s.model = s.plan.Launch.Setup.Model
	// A load appends every earlier answer to the file again, in another form. No later load needs those records.
	return s.journal.DropUnseen()
}
