package backends

import (
	"cmp"
	"maps"
	"slices"
)

// Configure fills the unset keys of the user's config from the backend's defaults, then normalizes and checks the
// result. An error about one key is a *FieldError.
func (b Backend) Configure(user Config) (Config, error) {
	config := user.over(b.Defaults)
	if b.NormalizeConfig != nil {
		config = b.NormalizeConfig(config)
	}
	return config, config.check()
}

// over returns c with its unset fields taken from base. It shares no list or map with either.
func (c Config) over(base Config) Config {
	if c.Args != nil {
		// A user who replaces args gets no default resumeArgs. Those would drop the user's own flags, such as a
		// sandbox, from the second turn on.
		base.ResumeArgs, base.ResumeOutput = nil, ""
	}
	limits, baseLimits := c.Reliability.OutputLimits, base.Reliability.OutputLimits
	return Config{
		Command:    cmp.Or(c.Command, base.Command),
		Args:       listOver(c.Args, base.Args),
		ResumeArgs: listOver(c.ResumeArgs, base.ResumeArgs),
		Env:        mapOver(c.Env, base.Env),
		ClearEnv:   slices.Concat(base.ClearEnv, c.ClearEnv),
		Protocol:   cmp.Or(c.Protocol, base.Protocol),

		Input:             cmp.Or(c.Input, base.Input),
		MaxPromptArgChars: cmp.Or(c.MaxPromptArgChars, base.MaxPromptArgChars),
		ExpandsPrompt:     cmp.Or(c.ExpandsPrompt, base.ExpandsPrompt),
		Output:            cmp.Or(c.Output, base.Output),
		ResumeOutput:      cmp.Or(c.ResumeOutput, base.ResumeOutput),
		JSONLDialect:      cmp.Or(c.JSONLDialect, base.JSONLDialect),
		LiveSession:       cmp.Or(c.LiveSession, base.LiveSession),

		ModelArg:     cmp.Or(c.ModelArg, base.ModelArg),
		ModelAliases: mapOver(c.ModelAliases, base.ModelAliases),

		SessionArg:      cmp.Or(c.SessionArg, base.SessionArg),
		SessionArgs:     listOver(c.SessionArgs, base.SessionArgs),
		SessionMode:     cmp.Or(c.SessionMode, base.SessionMode),
		SessionIDFields: listOver(c.SessionIDFields, base.SessionIDFields),
		TextFields:      listOver(c.TextFields, base.TextFields),

		SystemPromptArg:           cmp.Or(c.SystemPromptArg, base.SystemPromptArg),
		SystemPromptFileArg:       cmp.Or(c.SystemPromptFileArg, base.SystemPromptFileArg),
		SystemPromptFileConfigArg: cmp.Or(c.SystemPromptFileConfigArg, base.SystemPromptFileConfigArg),
		SystemPromptFileConfigKey: cmp.Or(c.SystemPromptFileConfigKey, base.SystemPromptFileConfigKey),
		SystemPromptFileEnv:       cmp.Or(c.SystemPromptFileEnv, base.SystemPromptFileEnv),
		SystemPromptWhen:          cmp.Or(c.SystemPromptWhen, base.SystemPromptWhen),
		SystemPromptMode:          cmp.Or(c.SystemPromptMode, base.SystemPromptMode),

		ImageArg:       cmp.Or(c.ImageArg, base.ImageArg),
		ImageMode:      cmp.Or(c.ImageMode, base.ImageMode),
		ImagePathScope: cmp.Or(c.ImagePathScope, base.ImagePathScope),

		Serialize:     cmp.Or(c.Serialize, base.Serialize),
		MaxConcurrent: cmp.Or(c.MaxConcurrent, base.MaxConcurrent),
		SideEffects:   cmp.Or(c.SideEffects, base.SideEffects),
		Identity:      cmp.Or(c.Identity, base.Identity),
		BundleMCP:     cmp.Or(c.BundleMCP, base.BundleMCP),
		BundleMCPMode: cmp.Or(c.BundleMCPMode, base.BundleMCPMode),
		TextTransforms: Transforms{
			Input:  listOver(c.TextTransforms.Input, base.TextTransforms.Input),
			Output: listOver(c.TextTransforms.Output, base.TextTransforms.Output),
		},

		Reliability: Reliability{
			OutputLimits: OutputLimits{
				MaxTurnRawChars: cmp.Or(limits.MaxTurnRawChars, baseLimits.MaxTurnRawChars),
				MaxTurnLines:    cmp.Or(limits.MaxTurnLines, baseLimits.MaxTurnLines),
			},
			Watchdog: Watchdogs{
				Fresh:  c.Reliability.Watchdog.Fresh.over(base.Reliability.Watchdog.Fresh),
				Resume: c.Reliability.Watchdog.Resume.over(base.Reliability.Watchdog.Resume),
			},
		},
		ReseedFromRawTranscript: cmp.Or(c.ReseedFromRawTranscript, base.ReseedFromRawTranscript),
	}
}

func (w Watchdog) over(base Watchdog) Watchdog {
	return Watchdog{
		NoOutputTimeoutMs:    cmp.Or(w.NoOutputTimeoutMs, base.NoOutputTimeoutMs),
		NoOutputTimeoutRatio: cmp.Or(w.NoOutputTimeoutRatio, base.NoOutputTimeoutRatio),
		MinMs:                cmp.Or(w.MinMs, base.MinMs),
		MaxMs:                cmp.Or(w.MaxMs, base.MaxMs),
	}
}

// listOver returns a copy of list, or of base if list is nil. So an empty list replaces the default.
func listOver[T any](list, base []T) []T {
	if list == nil {
		return slices.Clone(base)
	}
	return slices.Clone(list)
}

func mapOver(entries, base map[string]string) map[string]string {
	if base == nil {
		return maps.Clone(entries)
	}
	merged := maps.Clone(base)
	maps.Copy(merged, entries)
	return merged
}
