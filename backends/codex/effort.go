package codex

import (
	"context"
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// commonEffort maps a thinking level to an effort that every model takes. None of them can stop reasoning.
func commonEffort(level turn.Think) string {
	switch level {
	case turn.ThinkOff, turn.ThinkMinimal:
		return string(turn.ThinkLow)
	case turn.ThinkAdaptive:
		return string(turn.ThinkMedium)
	case turn.ThinkMax:
		return string(turn.ThinkXHigh)
	default:
		return string(level)
	}
}

// effortArgs gives the generic runner the effort for a thinking level.
func effortArgs(level turn.Think) []string {
	if level == "" {
		return nil
	}
	return []string{"-c", `model_reasoning_effort="` + commonEffort(level) + `"`}
}

type supportedEffort struct{ ReasoningEffort turn.Think }

// catalog is the result of model/list.
type catalog struct {
	Data []struct {
		Model                     string
		SupportedReasoningEfforts []supportedEffort
	}
}

// effort returns the effort for the thinking level. Only some models take "max".
func (s *session) effort(ctx context.Context) string {
	if s.setup.Think != turn.ThinkMax {
		return commonEffort(s.setup.Think)
	}
	if s.models.Data == nil {
		// Without the list, the common effort will do.
		_ = s.call(ctx, "model/list", table{"includeHidden": true}, &s.models)
	}
	for _, model := range s.models.Data {
		takesMax := slices.Contains(model.SupportedReasoningEfforts, supportedEffort{turn.ThinkMax})
		if model.Model == s.setup.Model && takesMax {
			return string(turn.ThinkMax)
		}
	}
	return commonEffort(turn.ThinkMax)
}
