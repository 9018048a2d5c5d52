package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// runtime is one choice of OpenClaw's agentRuntime: a vendor's model, or all of them, is to run through a CLI.
type runtime struct {
	// models is provider/model or provider/*.
	models string
	// backend is empty if the models stay with their own provider.
	backend string
	// isDefault marks a choice for a whole agent, which yields to any other.
	isDefault bool
}

// runtimes holds the more specific places of the file first.
type runtimes []runtime

// vendorOfCLI says whose models a CLI runs, where the file names the CLI for a whole agent.
var vendorOfCLI = map[string]string{"claude-cli": "anthropic", "codex-cli": "openai", "google-gemini-cli": "google"}

// withDefault returns the runtimes with another choice for the whole agent, unless that is nil.
func (r runtimes) withDefault(choice *runtime) runtimes {
	if choice == nil {
		return r
	}
	return append(slices.DeleteFunc(slices.Clone(r), func(old runtime) bool { return old.isDefault }), *choice)
}

// RunsAs returns the model that serves ref for this agent: ref itself, or the same model on the CLI that agentRuntime
// chooses. A choice for one model counts before a choice for all of a provider's.
func (a Agent) RunsAs(ref string) string {
	at := slices.IndexFunc(a.runtimes, func(choice runtime) bool { return strings.EqualFold(choice.models, ref) })
	if at < 0 {
		at = slices.IndexFunc(a.runtimes, func(choice runtime) bool { return covers(choice.models, ref) })
	}
	if at < 0 || a.runtimes[at].backend == "" {
		return ref
	}
	_, name := turn.SplitModel(ref)
	return a.runtimes[at].backend + "/" + name
}

// NamesOf returns ref, and each other name that runs as ref. A list of allowed models may use any of them.
func (a Agent) NamesOf(ref string) []string {
	names := []string{ref}
	_, name := turn.SplitModel(ref)
	for _, choice := range a.runtimes {
		if other := turn.ProviderOf(choice.models) + "/" + name; a.RunsAs(other) == ref {
			names = AppendModel(names, other)
		}
	}
	return names
}

// Routing describes the agent's runtimes and modelPolicy, for a comparison with another config's. It is empty if the
// agent has neither.
func (a Agent) Routing() string {
	if len(a.runtimes) == 0 && a.ModelPolicy == nil {
		return ""
	}
	return fmt.Sprintf("%v %t %q", a.runtimes, a.ModelPolicy != nil, slices.Sorted(slices.Values(a.ModelPolicy)))
}

// readRuntime returns the backend that an agentRuntime names, or "" for OpenClaw's own way of calling an API. A backend
// that Turnpike lacks is returned all the same, so that its models cannot run.
func (l *loader) readRuntime(node *document.Node) (backend string) {
	var choice struct {
		ID string `json:"id"`
	}
	if node.IsText() {
		l.decoder.Strict(node, &choice.ID)
	} else {
		l.decoder.Shared(node, &choice)
	}
	if slices.Contains([]string{"", "auto", "default", "pi", "openclaw"}, strings.ToLower(choice.ID)) {
		return ""
	}
	id := l.config.providerID(l.checkID(node, choice.ID))
	if !l.config.hasProvider(id) && l.config.hasProvider(id+"-cli") {
		return id + "-cli"
	}
	if known := l.config.ProviderIDs(); !l.config.hasProvider(id) && document.Misspelt(id, known) {
		l.failf(node, "%.40q is not known; %s", id, document.Suggest(id, known))
	}
	return id
}

// addRuntime appends the choice that node makes for some models, if it makes one.
func (l *loader) addRuntime(choices runtimes, models string, node *document.Node) runtimes {
	if !node.Present() {
		return choices
	}
	return append(choices, runtime{models: models, backend: l.readRuntime(node)})
}

// readProviderRuntimes reads the choices under models.providers.
func (l *loader) readProviderRuntimes(providers *document.Node) {
	for _, provider := range l.decoder.Members(providers) {
		prefix := strings.ToLower(provider.Name) + "/"
		for _, model := range provider.Get("models").Children() {
			if choice := model.Get("agentRuntime"); choice.Present() {
				var name string
				l.decoder.Strict(model.Get("id"), &name)
				l.runtimes = l.addRuntime(l.runtimes, prefix+name, choice)
			}
		}
		l.runtimes = l.addRuntime(l.runtimes, prefix+anyModel, provider.Get("agentRuntime"))
	}
}

// readAgentRuntime reads the agentRuntime of a whole agent. It returns nil if there is none.
func (l *loader) readAgentRuntime(node *document.Node) *runtime {
	if !node.Present() {
		return nil
	}
	backend := l.readRuntime(node)
	if backend != "" && vendorOfCLI[backend] == "" {
		l.decoder.Ignore(node)
	}
	return &runtime{models: cmp.Or(vendorOfCLI[backend], backend) + "/" + anyModel, backend: backend, isDefault: true}
}

// readAgentModels reads an agent's own models key. In OpenClaw it holds settings, and restricts nothing.
func (l *loader) readAgentModels(models *document.Node) (choices runtimes) {
	for _, node := range l.decoder.Members(models) {
		var entry struct {
			Runtime *document.Node `json:"agentRuntime"`
		}
		l.decoder.Shared(node, &entry)
		if !entry.Runtime.Present() {
			l.decoder.Ignore(node)
		}
		choices = l.addRuntime(choices, l.resolveModel(node, node.Name), entry.Runtime)
	}
	return choices
}
