package codex

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// searchModes are the values of web_search, from the strictest.
var searchModes = []string{"disabled", "cached", "indexed", "live"}

// restrictions is the policy, narrowed by each of Codex's own settings files. No file widens anything.
type restrictions struct {
	sandbox     sandbox
	environment []environmentPolicy
	rules       []rulesFile
	servers     map[string]serverLimits
	hooks       hooks
	featuresOff []string
	noLogin     bool
	search      string
	// searchOptions is tools.web_search, which can limit the domains.
	searchOptions table
}

// serverLimits is what Codex's settings keep from the model of an MCP server that has the name of one of ours.
type serverLimits struct {
	off bool
	// only is nil if no file lists the tools to offer.
	only, except []string
}

func (u user) readRestrictions(setup backends.Setup) (restrictions, error) {
	r := restrictions{sandbox: sandbox{mode: readOnly}, search: "disabled", servers: map[string]serverLimits{}}
	offer := offerFor(setup)
	if offer.IsEmpty() {
		return r, nil
	}
	folders := u.settingsFolders(setup)
	layers, err := u.readLayers(folders)
	if err != nil {
		return r, err
	}
	for _, layer := range layers {
		for name, settings := range layer.Servers {
			r.servers[name] = r.servers[name].narrowed(settings)
		}
	}
	r.hooks, err = readHooks(layers, folders, u.home, offer)
	if err != nil || !clihome.HasTools(setup.Policy) {
		return r, err
	}
	if err := checkTrust(layers, setup.Workspace); err != nil {
		return r, err
	}
	if setup.Policy == backends.PolicyFull {
		r.search = "live"
	}
	for _, layer := range layers {
		if err := r.narrow(layer); err != nil {
			return r, err
		}
	}
	var sandboxErr, rulesErr error
	r.sandbox, sandboxErr = sandboxFor(setup, layers)
	r.rules, rulesErr = readRules(slices.DeleteFunc(folders, func(folder string) bool { return folder == systemFolder }))
	return r, errors.Join(sandboxErr, rulesErr)
}

func (r *restrictions) narrow(l layer) (err error) {
	if l.ApprovalPolicy == "untrusted" {
		return fmt.Errorf(`%s: approval_policy "untrusted" has a person approve each command, and none can be asked; `+
			`remove it, or set tools.exec.security to "deny"`, l.path)
	}
	for _, name := range append([]string{"unified_exec"}, toolFeatures...) {
		if l.Features[name] == false || l.Tools[name] == false {
			r.featuresOff = append(r.featuresOff, name)
		}
	}
	r.noLogin = r.noLogin || l.LoginShell != nil && !*l.LoginShell
	if r.search, err = l.stricter("web_search", l.WebSearch, r.search, searchModes); err != nil {
		return err
	}
	if l.Tools["web_search"] == false || l.Features["web_search_request"] == false {
		r.search = "disabled"
	}
	if options, _ := l.Tools["web_search"].(table); options["allowed_domains"] != nil {
		if r.searchOptions != nil && !reflect.DeepEqual(r.searchOptions, options) {
			r.search = "disabled" // Two lists of domains cannot both be given.
		}
		r.searchOptions = options
	}
	environment, err := l.environmentPolicy()
	r.environment = append(r.environment, environment)
	return err
}

func (s serverLimits) narrowed(settings serverSettings) serverLimits {
	// Nobody can be asked, so a tool that needs approval is left out.
	s.off = s.off || settings.Enabled != nil && !*settings.Enabled || settings.Approval == "prompt"
	s.except = append(s.except, settings.Except...)
	for _, name := range slices.Sorted(maps.Keys(settings.Tools)) {
		if settings.Tools[name].Approval == "prompt" {
			s.except = append(s.except, name)
		}
	}
	switch {
	case settings.Only == nil:
	case s.only == nil:
		s.only = settings.Only
	default:
		s.only = slices.DeleteFunc(s.only, func(name string) bool { return !slices.Contains(settings.Only, name) })
	}
	return s
}

// apply adds the restrictions to a process's private settings.
func (r restrictions) apply(settings table) {
	features, tools := settings["features"].(table), settings["tools"].(table)
	for _, name := range r.featuresOff {
		features[name] = false
	}
	if r.noLogin {
		settings["allow_login_shell"] = false
	}
	// With no limit, Codex chooses the mode.
	if r.search != "live" {
		settings["web_search"] = r.search
	}
	if r.searchOptions != nil {
		tools["web_search"] = r.searchOptions
	}
	if r.sandbox.proxy != nil {
		features["network_proxy"] = r.sandbox.proxy
	}
	r.sandbox.apply(settings)
}
