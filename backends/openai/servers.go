package openai

import (
	"net/url"
	"regexp"

	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// server is how a well-known compatible server departs from OpenAI's rules.
type server struct {
	// isRouter says that the server takes a thinking level, top_k and PDFs for any model, and adapts them itself.
	isRouter bool
	// refuses lists the sampling settings that make it refuse a request.
	refuses                    []turn.Option
	lacksSchemas, lacksForcing bool
	callIDs                    hosted.IDRule
	// wantsSignature and wantsReasoning say that each earlier call must come with the model's reasoning. That is not
	// stored, so a stand-in is sent.
	wantsSignature, wantsReasoning bool
	// wantsReplyToResults says that a user's message cannot follow a result.
	wantsReplyToResults bool
}

var penalties = []turn.Option{turn.OptionFrequencyPenalty, turn.OptionPresencePenalty}

var servers = map[string]server{
	"openrouter.ai": {isRouter: true},
	"generativelanguage.googleapis.com": {
		refuses: append([]turn.Option{turn.OptionSeed}, penalties...), wantsSignature: true,
	},
	"api.mistral.ai": {
		refuses: []turn.Option{turn.OptionSeed}, callIDs: regexp.MustCompile(`^[A-Za-z0-9]{9}$`),
		wantsReplyToResults: true,
	},
	"api.x.ai":         {refuses: penalties},
	"api.groq.com":     {lacksSchemas: true},
	"api.deepseek.com": {lacksSchemas: true, lacksForcing: true, wantsReasoning: true},
	"api.moonshot.ai":  {lacksSchemas: true, lacksForcing: true, wantsReasoning: true},
	"api.z.ai":         {lacksSchemas: true, lacksForcing: true},
}

func serverOf(model hosted.Model) server {
	address, err := url.Parse(model.URL)
	if err != nil {
		return server{}
	}
	return servers[address.Hostname()]
}
