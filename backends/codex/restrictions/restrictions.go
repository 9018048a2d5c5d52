// Package restrictions reads what Codex's own settings forbid the model, and puts it into the private home of a
// process. The strictest setting wins, and no file widens the tool policy.
package restrictions

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
)

// searchModes are the values of web_search, from the strictest.
var searchModes = []string{"disabled", "cached", "indexed", "live"}

// table is a part of Codex's settings, whose keys and types are Codex's to define.
type table = map[string]any

// Set is the tool policy, narrowed by each of Codex's own settings files.
type Set struct {
	asks         bool
	sandbox      sandbox
	environment  []environmentPolicy
	rules        []rulesFile
	servers      map[string]ServerLimits
	hooks        hooks
	featuresOff  []string
	noLoginShell bool
	search       string
	// searchOptions is tools.web_search, which can limit the domains.
	searchOptions table
}

// ServerLimits is what Codex's settings forbid of an MCP server. They apply to Turnpike's server of the same name.
type ServerLimits struct {
	Off bool
	// Only lists the tools to offer. It is nil if no file has such a list.
	Only   []string
	Except []string
}

// Read gathers the restrictions for a setup. userHome is the user's own Codex home, and home their home folder. Read
// fails for a file that cannot be read, and for a restriction that cannot be honoured.
func Read(userHome, home string, setup backends.Setup) (Set, error) {
	s := Set{sandbox: sandbox{mode: readOnly}, search: "disabled", servers: map[string]ServerLimits{}}
	offer := offerFor(setup)
	if offer.IsEmpty() {
		return s, nil
	}
	folders := settingsFolders(userHome, setup.Workspace)
	layers, err := readLayers(folders, userHome)
	if err != nil {
		return s, err
	}
	for _, layer := range layers {
		for name, settings := range layer.Servers {
			s.servers[name] = s.servers[name].narrowed(settings)
		}
	}
	s.hooks, err = readHooks(layers, folders, userHome, offer)
	// The remaining restrictions are about Codex's own tools.
	if err != nil || !clihome.HasTools(setup.Policy) {
		return s, err
	}
	if err := checkTrust(layers, setup.Workspace); err != nil {
		return s, err
	}
	if setup.Policy == backends.PolicyFull {
		s.search = "live"
	}
	for _, layer := range layers {
		if err := s.narrow(layer); err != nil {
			return s, err
		}
	}
	var sandboxErr, rulesErr error
	s.sandbox, sandboxErr = sandboxFor(setup, layers)
	// Codex applies the machine's rules by itself.
	isSystems := func(folder string) bool { return folder == systemFolder }
	s.rules, rulesErr = readRules(slices.DeleteFunc(folders, isSystems))
	s.asks = setup.Ask != backends.AskNever
	if s.sandbox.confines() && (s.asks || len(setup.Hidden) > 0) {
		sandboxErr = errors.Join(sandboxErr, s.sandbox.hide(setup.Hidden, home))
	}
	if s.asks {
		// A command reads input only from a terminal, and Codex would not ask about what the model types there.
		s.featuresOff = append(s.featuresOff, "unified_exec_tty")
		rulesErr = errors.Join(rulesErr, s.checkAsking())
	}
	return s, errors.Join(sandboxErr, rulesErr)
}

// Server returns the limits on the MCP server of a name.
func (s *Set) Server(name string) ServerLimits { return s.servers[name] }

// narrow applies what one file says about Codex's own tools, apart from the sandbox.
func (s *Set) narrow(l layer) (err error) {
	if l.ApprovalPolicy == "untrusted" {
		return fmt.Errorf(`%s: approval_policy "untrusted" has a person approve each command, and none can be asked; `+
			`remove it, or set tools.exec.security to "deny"`, l.path)
	}
	for _, name := range append([]string{"unified_exec"}, ToolFeatures...) {
		if l.Features[name] == false || l.Tools[name] == false {
			s.featuresOff = append(s.featuresOff, name)
		}
	}
	if l.LoginShell != nil && !*l.LoginShell {
		s.noLoginShell = true
	}
	if s.search, err = l.stricter("web_search", l.WebSearch, s.search, searchModes); err != nil {
		return err
	}
	if l.Tools["web_search"] == false || l.Features["web_search_request"] == false {
		s.search = "disabled"
	}
	if options, _ := l.Tools["web_search"].(table); options["allowed_domains"] != nil {
		if s.searchOptions != nil && !reflect.DeepEqual(s.searchOptions, options) {
			s.search = "disabled" // Two lists of domains cannot both be given.
		}
		s.searchOptions = options
	}
	environment, err := l.environmentPolicy()
	s.environment = append(s.environment, environment)
	return err
}

func (l ServerLimits) narrowed(settings serverSettings) ServerLimits {
	// Nobody can be asked, so a tool that needs approval is left out.
	disabled := settings.Enabled != nil && !*settings.Enabled
	l.Off = l.Off || disabled || settings.Approval == "prompt"
	l.Except = append(l.Except, settings.Except...)
	for _, name := range slices.Sorted(maps.Keys(settings.Tools)) {
		if settings.Tools[name].Approval == "prompt" {
			l.Except = append(l.Except, name)
		}
	}
	switch {
	case settings.Only == nil:
	case l.Only == nil:
		l.Only = settings.Only
	default:
		l.Only = slices.DeleteFunc(l.Only, func(name string) bool { return !slices.Contains(settings.Only, name) })
	}
	return l
}

// Install adds the restrictions to the settings of a process, and writes its rules and hooks into its private home.
func (s *Set) Install(home string, settings map[string]any) error {
	features, tools := settings["features"].(table), settings["tools"].(table)
	for _, name := range s.featuresOff {
		features[name] = false
	}
	if s.noLoginShell {
		settings["allow_login_shell"] = false
	}
	// With no limit, Codex chooses the mode.
	if s.search != "live" {
		settings["web_search"] = s.search
	}
	if s.searchOptions != nil {
		tools["web_search"] = s.searchOptions
	}
	if s.sandbox.proxy != nil {
		features["network_proxy"] = s.sandbox.proxy
	}
	if err := s.sandbox.apply(settings, home); err != nil {
		return clidriver.Unavailable(err)
	}
	if err := s.writeRules(home); err != nil {
		return err
	}
	return s.hooks.install(home, settings)
}
