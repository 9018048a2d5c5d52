package anthropic

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

const (
	// defaultMaxTokens is within every current model's limit. The API has no default of its own.
	defaultMaxTokens = 32_000
	// leastBudget is the smallest number of tokens that the API lets a model think for.
	leastBudget = 1024
)

// The versions of Claude, as major*100 + minor, from which the API's rules change.
const (
	firstThinking   = 307
	firstWithSchema = 405
	firstAdaptive   = 406
	// firstUnsampled takes no sampling settings, hides its thinking unless asked, and knows the effort xhigh.
	firstUnsampled = 407
	// firstThinkingUnasked thinks unless it is told not to.
	firstThinkingUnasked = 500
	// firstAlwaysThinking cannot be told that, and refuses a forced choice.
	firstAlwaysThinking = 505
)

// claudeName also finds the version in a gateway's name for a model, and does not take a date for a minor version.
var claudeName = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d\d?)\b)?`)

// versionOf returns the version whose rules a model follows, or 0 if it is not Claude.
func versionOf(model hosted.Model) int {
	name := strings.ToLower(model.Name)
	match := claudeName.FindStringSubmatch(name)
	switch {
	case strings.Contains(name, "claude-fable"), strings.Contains(name, "claude-mythos"),
		match == nil && model.AtVendor:
		return firstAlwaysThinking
	case match == nil:
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // None is 0.
	if version := major*100 + minor; version != firstAlwaysThinking || !strings.Contains(name, "haiku") {
		return version
	}
	return firstThinkingUnasked
}

func maxTokens(model hosted.Model) int { return cmp.Or(model.MaxTokens, defaultMaxTokens) }

func supports(model hosted.Model, setup backends.Setup) hosted.Support {
	version := versionOf(model)
	isRecursive := bytes.Contains(setup.Schema, []byte(`"$ref"`)) // It may be, and the API refuses one that is.
	support := hosted.Support{
		Think: hosted.Declared(model.Declared.Thinks, version >= firstThinking),
		Schema: hosted.Declared(model.Declared.Schema, version >= firstWithSchema) &&
			backends.IsStrict(setup.Schema) && !isRecursive,
		Forcing:  version < firstAlwaysThinking,
		PDF:      hosted.Declared(model.Declared.PDF, version > 0),
		Sampling: []turn.Option{turn.OptionParallelToolCalls},
	}
	wantsThinking := setup.Think != "" && setup.Think != turn.ThinkOff
	if version < firstAdaptive && wantsThinking {
		// A model with a budget must get its thinking back with the results of its calls, and that is not stored.
		support.Think = support.Think && len(setup.Functions) == 0 && budget(model, setup.Think) >= leastBudget
	}
	if version >= firstUnsampled || wantsThinking && support.Think {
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
	case level == turn.ThinkOff && version < firstAlwaysThinking:
		return thinking{Type: "disabled"}, ""
	case version < firstAdaptive && len(call.Messages[len(call.Messages)-1].Results) > 0:
		return thinking{}, "" // The calls were made without thinking, and the API refuses a change in mid-answer.
	case version < firstAdaptive:
		return thinking{Type: "enabled", Budget: budget(call.Model, level)}, ""
	}
	adaptive := thinking{Type: "adaptive"}
	if version >= firstUnsampled {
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
