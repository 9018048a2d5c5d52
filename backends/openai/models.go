package openai

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// family is what OpenAI's rules say of a model, as far as its name tells.
type family struct {
	// isCurrent says that the model is OpenAI's, and takes PDFs and schemas.
	isCurrent bool
	// efforts are the levels that a reasoning model takes, in rising order. Other models have none.
	efforts []turn.Think
	// answersAtOnce says that the model does not reason unless it is asked to.
	answersAtOnce bool
	// callsNeedResponses says that Chat Completions refuses functions together with reasoning.
	callsNeedResponses bool
}

var (
	// The names may have a gateway's prefix.
	gptName     = regexp.MustCompile(`(?:^|/)gpt-(\d)(?:\.(\d+))?(\D.*)?$`)
	oSeriesName = regexp.MustCompile(`(?:^|/)o\d(?:-|$)`)

	usualEfforts = []turn.Think{turn.ThinkLow, turn.ThinkMedium, turn.ThinkHigh}
)

func familyOf(model hosted.Model) family {
	name := strings.ToLower(model.Name)
	if oSeriesName.MatchString(name) {
		return family{isCurrent: !strings.HasSuffix(name, "o3-mini"), efforts: usualEfforts}
	}
	match := gptName.FindStringSubmatch(name)
	if match == nil {
		return family{}
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // None is 0.
	version, variant := major*100+minor, match[3]
	found := family{isCurrent: true, efforts: usualEfforts, callsNeedResponses: version >= 504}
	if version >= 502 {
		found.efforts = append(slices.Clone(found.efforts), turn.ThinkXHigh)
	}
	switch {
	case version < 500 || version == 500 && strings.Contains(variant, "chat"):
		return family{isCurrent: version > 400 || strings.HasPrefix(variant, "o")}
	case strings.Contains(variant, "chat"):
		found.efforts = []turn.Think{turn.ThinkMedium}
	case strings.Contains(variant, "pro"):
		found.efforts = found.efforts[slices.Index(found.efforts, turn.ThinkHigh):]
	case version >= 600:
		found.efforts = append(found.efforts, turn.ThinkMax)
	case strings.Contains(variant, "codex"):
	case version == 500:
		found.efforts = append([]turn.Think{turn.ThinkMinimal}, found.efforts...)
	default:
		found.efforts = append([]turn.Think{turn.ThinkOff}, found.efforts...)
		found.answersAtOnce = version <= 504
	}
	return found
}

// effortOf returns the API's word for the model's level that is nearest to the wanted one, or "" if none is wanted.
func effortOf(model hosted.Model, wanted turn.Think) string {
	if wanted == "" {
		return ""
	}
	efforts := familyOf(model).efforts
	if efforts == nil {
		efforts = usualEfforts
	}
	if level := hosted.NearestLevel(wanted, efforts...); level != turn.ThinkOff {
		return string(level)
	}
	return noEffort
}

const noEffort = "none"

func supports(format format, model hosted.Model, setup backends.Setup) hosted.Support {
	family, server := familyOf(model), serverOf(model)
	hasFunctions := len(setup.Functions) > 0
	// Other servers hold every token to the schema, which leaves no way to call a function.
	takesSchema := family.isCurrent || !model.AtVendor && !server.lacksSchemas && !hasFunctions
	support := hosted.Support{
		Think:    hosted.Declared(model.Declared.Thinks, family.efforts != nil || server.isRouter),
		Schema:   hosted.Declared(model.Declared.Schema, takesSchema) && backends.IsStrict(setup.Schema),
		Forcing:  !server.lacksForcing,
		PDF:      hosted.Declared(model.Declared.PDF, family.isCurrent || server.isRouter),
		CallIDs:  server.callIDs,
		Sampling: []turn.Option{turn.OptionParallelToolCalls},
	}
	effort := effortOf(model, setup.Think)
	if format == chat && hasFunctions && family.callsNeedResponses && !server.isRouter && effort != noEffort {
		support.Think = false
	}
	if !support.Think {
		effort = ""
	}
	// OpenAI's models refuse most sampling settings while they reason.
	if family.efforts == nil || effort == noEffort || effort == "" && family.answersAtOnce {
		support.Sampling = append(support.Sampling, turn.OptionTemperature, turn.OptionTopP)
		if format == chat {
			support.Sampling = append(support.Sampling, turn.OptionFrequencyPenalty, turn.OptionPresencePenalty)
		}
	}
	if format == chat {
		support.Sampling = append(support.Sampling, turn.OptionSeed)
		if server.isRouter {
			support.Sampling = append(support.Sampling, turn.OptionTopK)
		}
	}
	support.Sampling = slices.DeleteFunc(support.Sampling, func(option turn.Option) bool {
		return slices.Contains(server.refuses, option) ||
			option == turn.OptionParallelToolCalls && oSeriesName.MatchString(model.Name) && format == chat
	})
	return support
}
