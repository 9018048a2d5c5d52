package turn

import "math"

// Sampling holds the settings that shape how a model picks its tokens. A nil one is left to the model.
type Sampling struct {
	Temperature      *float64 `json:"temperature,omitempty"`
	TopP             *float64 `json:"topP,omitempty"`
	TopK             *int     `json:"topK,omitempty"`
	Seed             *int64   `json:"seed,omitempty"`
	FrequencyPenalty *float64 `json:"frequencyPenalty,omitempty"`
	PresencePenalty  *float64 `json:"presencePenalty,omitempty"`
	// ParallelToolCalls, if false, asks for at most one call in an answer.
	ParallelToolCalls *bool `json:"parallelToolCalls,omitempty"`
}

// Option names a part of a request that a backend may be unable to honour.
type Option string

// The options, each named as its field is in JSON.
const (
	OptionTools Option = "tools"
	// OptionFiles says that a PDF of an earlier turn did not reach the model. One of the turn's own is never ignored.
	OptionFiles             Option = "files"
	OptionThink             Option = "think"
	OptionTemperature       Option = "temperature"
	OptionTopP              Option = "topP"
	OptionTopK              Option = "topK"
	OptionSeed              Option = "seed"
	OptionFrequencyPenalty  Option = "frequencyPenalty"
	OptionPresencePenalty   Option = "presencePenalty"
	OptionParallelToolCalls Option = "parallelToolCalls"
)

// Options lists the settings that ask for something. Allowing parallel calls asks for nothing.
func (s Sampling) Options() (options []Option) {
	for _, setting := range []struct {
		option Option
		isSet  bool
	}{
		{OptionTemperature, s.Temperature != nil}, {OptionTopP, s.TopP != nil}, {OptionTopK, s.TopK != nil},
		{OptionSeed, s.Seed != nil}, {OptionFrequencyPenalty, s.FrequencyPenalty != nil},
		{OptionPresencePenalty, s.PresencePenalty != nil},
		{OptionParallelToolCalls, s.ParallelToolCalls != nil && !*s.ParallelToolCalls},
	} {
		if setting.isSet {
			options = append(options, setting.option)
		}
	}
	return options
}

// check allows the widest range that any vendor takes.
func (s Sampling) check() error {
	for _, setting := range []struct {
		option      Option
		value       *float64
		least, most float64
	}{
		{OptionTemperature, s.Temperature, 0, 2}, {OptionTopP, s.TopP, 0, 1},
		{OptionFrequencyPenalty, s.FrequencyPenalty, -2, 2}, {OptionPresencePenalty, s.PresencePenalty, -2, 2},
	} {
		value := setting.value
		if value != nil && (*value < setting.least || *value > setting.most || math.IsNaN(*value)) {
			return Refuse(CodeInvalid, "%s is %g; give a number from %g to %g",
				setting.option, *value, setting.least, setting.most)
		}
	}
	if s.TopK != nil && *s.TopK < 0 {
		return Refuse(CodeInvalid, "topK is %d; give 0 or more", *s.TopK)
	}
	return nil
}
