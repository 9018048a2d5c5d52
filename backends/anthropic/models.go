package anthropic

import (
	"cmp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/claudemodel"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

const (
	// defaultMaxTokens is within every current model's limit. The API has no default of its own.
	defaultMaxTokens = 32_000
	// leastBudget is the smallest number of tokens that the API lets a model think for.
	leastBudget = 1024
)

// versionOf returns the version whose rules a model follows, or 0 if it is not Claude.
func versionOf(model hosted.Model) int {
	version := claudemodel.Version(model.Name)
	if version == 0 && model.AtVendor {
		return claudemodel.FirstAlwaysThinking
	}
	return version
}

func maxTokens(model hosted.Model) int { return cmp.Or(model.MaxTokens, defaultMaxTokens) }

func supports(model hosted.Model, setup backends.Setup) hosted.Support {
	version := versionOf(model)
	support := hosted.Support{
		Think: hosted.Declared(model.Declared.Thinks, version >= claudemodel.FirstThinking),
		Schema: hosted.Declared(model.Declared.Schema, version >= claudemodel.FirstWithSchema) &&
			claudemodel.CanEnforce(setup.Schema),
		Forcing:  version < claudemodel.FirstAlwaysThinking,
		PDF:      hosted.Declared(model.Declared.PDF, version > 0),
		Sampling: []turn.Option{turn.OptionParallelToolCalls},
	}
	wantsThinking := setup.Think != "" && setup.Think != turn.ThinkOff
	if version < claudemodel.FirstAdaptive && wantsThinking {
		// A model with a budget must get its thinking back with the results of its calls, and that is not stored.
		support.Think = support.Think && len(setup.Functions) == 0 && budget(model, setup.Think) >= leastBudget
	}
	if version >= claudemodel.FirstUnsampled || wantsThinking && support.Think {
		return support
	}
	// The API takes a temperature of at most 1, and not together with top_p.
	if temperature := setup.Sampling.Temperature; temperature != nil && *temperature <= 1 {
		support.Sampling = append(support.Sampling, turn.OptionTopK, turn.OptionTemperature)
	} else {
		support.Sampling = append(support.Sampling, turn.OptionTopK, turn.OptionTopP)
	}
	return support
}

var budgets = map[turn.Think]int{
	turn.ThinkMinimal: leastBudget, turn.ThinkLow: 2048, turn.ThinkAdaptive: 8192, turn.ThinkMedium: 8192,
	turn.ThinkHigh: 16_000, turn.ThinkXHigh: 24_000, turn.ThinkMax: 32_000,
}

// budget leaves at least half of the limit to the answer, since thinking counts against it.
func budget(model hosted.Model, level turn.Think) int { return min(budgets[level], maxTokens(model)/2) }

func thinkingOf(call *hosted.Call) (_ thinking, effort turn.Think) {
	version, level := versionOf(call.Model), call.Setup.Think
	switch {
	case level == "":
		return thinking{}, ""
	case level == turn.ThinkOff && version < claudemodel.FirstAlwaysThinking:
		return thinking{Type: "disabled"}, ""
	case version < claudemodel.FirstAdaptive && len(call.Messages[len(call.Messages)-1].Results) > 0:
		return thinking{}, "" // The calls were made without thinking, and the API refuses a change in mid-answer.
	case version < claudemodel.FirstAdaptive:
		return thinking{Type: "enabled", Budget: budget(call.Model, level)}, ""
	}
	adaptive := thinking{Type: "adaptive"}
	if version >= claudemodel.FirstUnsampled {
		adaptive.Display = "summarized"
	} else if level == turn.ThinkXHigh {
		level = turn.ThinkHigh
	}
	if level == turn.ThinkAdaptive {
		return adaptive, ""
	}
	return adaptive,
		hosted.NearestLevel(level, turn.ThinkLow, turn.ThinkMedium, turn.ThinkHigh, turn.ThinkXHigh, turn.ThinkMax)
}
