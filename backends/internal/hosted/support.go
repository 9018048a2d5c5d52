package hosted

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Model is one model of one server.
type Model struct {
	Name string
	// URL is the provider's base URL, and AtVendor says that it is the vendor's own.
	URL      string
	AtVendor bool
	// MaxTokens is the lower of the caller's limit and the config's. It and ContextWindow are 0 if none is given.
	MaxTokens, ContextWindow int
	Declared                 backends.Abilities
}

// Support is how much of a setup a model takes. It can depend on the setup, since some settings rule out others.
type Support struct {
	Think    bool
	Sampling []turn.Option
	// Schema says that the API enforces the setup's schema, and Forcing a forced choice. Otherwise the model is asked
	// in words.
	Schema, Forcing bool
	PDF             bool
	// CallIDs says which ids of earlier calls the API takes.
	CallIDs IDRule
}

// Declared returns what the config says of an ability, or else the guess.
func Declared(ability *bool, guess bool) bool {
	if ability != nil {
		return *ability
	}
	return guess
}

// NearestLevel returns the lowest of a model's levels that is at least the wanted one, or else its highest. The levels
// are in rising order.
func NearestLevel(wanted turn.Think, levels ...turn.Think) turn.Think {
	order := []turn.Think{
		turn.ThinkOff, turn.ThinkMinimal, turn.ThinkLow, turn.ThinkAdaptive, turn.ThinkMedium, turn.ThinkHigh,
		turn.ThinkXHigh, turn.ThinkMax,
	}
	for _, level := range levels {
		if slices.Index(order, level) >= slices.Index(order, wanted) {
			return level
		}
	}
	return levels[len(levels)-1]
}

// ignored lists the settings of a setup that the model does not take.
func (s Support) ignored(setup backends.Setup) (options []turn.Option) {
	if setup.Think != "" && !s.Think {
		options = append(options, turn.OptionThink)
	}
	for _, option := range setup.Sampling.Options() {
		isMoot := option == turn.OptionParallelToolCalls && len(setup.Functions) == 0
		if !isMoot && !slices.Contains(s.Sampling, option) {
			options = append(options, option)
		}
	}
	return options
}

// narrow takes out of a setup what the model does not take. Where words can ask for the same, it adds them to the
// messages.
func (s Support) narrow(setup backends.Setup, messages []Message) backends.Setup {
	if !s.Think {
		setup.Think = ""
	}
	takes := func(option turn.Option) bool { return slices.Contains(s.Sampling, option) }
	asked := setup.Sampling
	setup.Sampling = turn.Sampling{
		Temperature:      onlyIf(takes(turn.OptionTemperature), asked.Temperature),
		TopP:             onlyIf(takes(turn.OptionTopP), asked.TopP),
		TopK:             onlyIf(takes(turn.OptionTopK), asked.TopK),
		Seed:             onlyIf(takes(turn.OptionSeed), asked.Seed),
		FrequencyPenalty: onlyIf(takes(turn.OptionFrequencyPenalty), asked.FrequencyPenalty),
		PresencePenalty:  onlyIf(takes(turn.OptionPresencePenalty), asked.PresencePenalty),
	}
	if len(setup.Functions) == 0 {
		setup.Choice = turn.ToolChoice{} // The APIs refuse a choice among no tools.
	} else if takes(turn.OptionParallelToolCalls) {
		setup.Sampling.ParallelToolCalls = asked.ParallelToolCalls
	}
	last := len(messages) - 1
	if setup.Schema != nil && !s.Schema {
		// The words stay with the question through its rounds of calls, where the model saw them before.
		at := last
		for at >= 2 && messages[at].OnlyResults() && messages[at-2].Role == turn.User {
			at -= 2
		}
		messages[at].Text = backends.AskForJSON(setup.Schema, messages[at].Text)
		setup.Schema = nil
	}
	if setup.Choice.Forced() && !s.Forcing {
		messages[last].Text = backends.AskForCall(setup.Choice, messages[last].Text)
		setup.Choice = turn.ToolChoice{}
	}
	return setup
}

func onlyIf[Value any](isTaken bool, value *Value) *Value {
	if isTaken {
		return value
	}
	return nil
}
