package config

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
)

const (
	chatProtocol      = "openai-completions"
	responsesProtocol = "openai-responses"
	messagesProtocol  = "anthropic-messages"
	ollamaProtocol    = "ollama"
	// googleProtocol is not one of ours, but Google serves the same models in chatProtocol.
	googleProtocol = "google-generative-ai"
)

// builtInAPI is a provider that an OpenClaw config can name without describing it.
type builtInAPI struct {
	url string
	// regionalHost is where the same vendor serves another part of the world.
	regionalHost string
	// protocol is chatProtocol unless it is set.
	protocol string
	// keys are the variables that may hold its key. The first that is set counts.
	keys []string
	// urlVariable is where the vendor's own tools are given another address, if that is not named like the key.
	urlVariable string
	// isLocal marks a server on this host, which may need no key.
	isLocal bool
	// modelAliases holds the models that OpenClaw spells otherwise than the server.
	modelAliases map[string]string
}

var builtInAPIs = map[string]builtInAPI{
	"anthropic": {url: "https://api.anthropic.com", protocol: messagesProtocol, keys: []string{"ANTHROPIC_API_KEY"}},
	"openai":    {url: "https://api.openai.com/v1", keys: []string{"OPENAI_API_KEY"}},
	"openrouter": {
		url: "https://openrouter.ai/api/v1", keys: []string{"OPENROUTER_API_KEY"},
		modelAliases: map[string]string{"auto": "openrouter/auto", "free": "openrouter/free"},
	},
	"google": {
		url:  "https://generativelanguage.googleapis.com/v1beta/openai",
		keys: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, urlVariable: "GOOGLE_GEMINI_BASE_URL",
	},
	"arcee":       {url: "https://api.arcee.ai/api/v1", keys: []string{"ARCEEAI_API_KEY"}},
	"baseten":     {url: "https://inference.baseten.co/v1", keys: []string{"BASETEN_API_KEY"}},
	"cerebras":    {url: "https://api.cerebras.ai/v1", keys: []string{"CEREBRAS_API_KEY"}},
	"chutes":      {url: "https://llm.chutes.ai/v1", keys: []string{"CHUTES_API_KEY"}},
	"cohere":      {url: "https://api.cohere.ai/compatibility/v1", keys: []string{"COHERE_API_KEY"}},
	"deepinfra":   {url: "https://api.deepinfra.com/v1/openai", keys: []string{"DEEPINFRA_API_KEY"}},
	"deepseek":    {url: "https://api.deepseek.com", keys: []string{"DEEPSEEK_API_KEY"}},
	"featherless": {url: "https://api.featherless.ai/v1", keys: []string{"FEATHERLESS_API_KEY"}},
	"fireworks":   {url: "https://api.fireworks.ai/inference/v1", keys: []string{"FIREWORKS_API_KEY"}},
	"gmi":         {url: "https://api.gmi-serving.com/v1", keys: []string{"GMI_API_KEY"}},
	"groq":        {url: "https://api.groq.com/openai/v1", keys: []string{"GROQ_API_KEY"}},
	"huggingface": {url: "https://router.huggingface.co/v1", keys: []string{"HUGGINGFACE_HUB_TOKEN", "HF_TOKEN"}},
	"kilocode":    {url: "https://api.kilo.ai/api/gateway", keys: []string{"KILOCODE_API_KEY"}},
	"longcat":     {url: "https://api.longcat.chat/openai", keys: []string{"LONGCAT_API_KEY"}},
	"mistral":     {url: "https://api.mistral.ai/v1", keys: []string{"MISTRAL_API_KEY"}},
	"novita":      {url: "https://api.novita.ai/openai/v1", keys: []string{"NOVITA_API_KEY"}},
	"nvidia":      {url: "https://integrate.api.nvidia.com/v1", keys: []string{"NVIDIA_API_KEY"}},
	"qianfan":     {url: "https://qianfan.baidubce.com/v2", keys: []string{"QIANFAN_API_KEY"}},
	"together":    {url: "https://api.together.xyz/v1", keys: []string{"TOGETHER_API_KEY"}},
	"venice":      {url: "https://api.venice.ai/api/v1", keys: []string{"VENICE_API_KEY"}},
	"xai":         {url: "https://api.x.ai/v1", keys: []string{"XAI_API_KEY"}},
	"xiaomi":      {url: "https://api.xiaomimimo.com/v1", keys: []string{"XIAOMI_API_KEY"}},
	"kimi":        {url: "https://api.kimi.com/coding", protocol: messagesProtocol, keys: []string{"KIMI_API_KEY"}},
	"minimax": {
		url: "https://api.minimax.io/anthropic", regionalHost: "api.minimaxi.com", protocol: messagesProtocol,
		keys: []string{"MINIMAX_API_KEY"},
	},
	"moonshot": {
		url: "https://api.moonshot.ai/v1", regionalHost: "api.moonshot.cn", keys: []string{"MOONSHOT_API_KEY"},
	},
	"stepfun": {url: "https://api.stepfun.ai/v1", regionalHost: "api.stepfun.com", keys: []string{"STEPFUN_API_KEY"}},
	"zai": {
		url: "https://api.z.ai/api/paas/v4", regionalHost: "open.bigmodel.cn",
		keys: []string{"ZAI_API_KEY", "Z_AI_API_KEY"},
	},
	"synthetic": {
		url: "https://api.synthetic.new/anthropic", protocol: messagesProtocol, keys: []string{"SYNTHETIC_API_KEY"},
	},
	"vercel-ai-gateway": {
		url: "https://ai-gateway.vercel.sh", protocol: messagesProtocol, keys: []string{"AI_GATEWAY_API_KEY"},
	},
	"ollama-cloud": {url: "https://ollama.com", protocol: ollamaProtocol, keys: []string{"OLLAMA_API_KEY"}},
	"ollama":       {url: "http://127.0.0.1:11434", protocol: ollamaProtocol, isLocal: true},
	"litellm":      {url: "http://localhost:4000", keys: []string{"LITELLM_API_KEY"}, isLocal: true},
	"lmstudio":     {url: "http://localhost:1234/v1", keys: []string{"LM_API_TOKEN"}, isLocal: true},
	"sglang":       {url: "http://127.0.0.1:30000/v1", keys: []string{"SGLANG_API_KEY"}, isLocal: true},
	"vllm":         {url: "http://127.0.0.1:8000/v1", keys: []string{"VLLM_API_KEY"}, isLocal: true},
}

// isBundledAPI reports whether a provider is there without any config. Its driver finds its key in the environment.
func isBundledAPI(id string) bool { return id == "anthropic" || id == "openai" }

// owns reports whether an address is on the provider's own server.
func (b builtInAPI) owns(address string) bool {
	own, _ := url.Parse(b.url)
	given, err := url.Parse(address)
	return err == nil && given.Host != "" && given.Scheme == own.Scheme &&
		slices.Contains([]string{own.Host, b.regionalHost}, strings.ToLower(given.Host))
}

// speaks reports whether the provider's own address takes a protocol.
func (b builtInAPI) speaks(protocol string) bool {
	own := cmp.Or(b.protocol, chatProtocol)
	return b.url != "" && (protocol == own || own == chatProtocol && protocol == responsesProtocol)
}

// addressVariable names the variable in which the vendor's own tools are given another address.
func (b builtInAPI) addressVariable() string {
	return cmp.Or(b.urlVariable, strings.TrimSuffix(b.keys[0], "_API_KEY")+"_BASE_URL")
}

// misspeltBuiltIn returns the provider of OpenClaw's that an unknown id is a near miss of, or "". A short id is near
// too many others, and one with an ending added, such as moonshotai, is often a provider of its own.
func misspeltBuiltIn(id string) string {
	const shortest = 6
	for _, known := range slices.Concat(slices.Sorted(maps.Keys(builtInAPIs)), slices.Sorted(maps.Keys(otherNames))) {
		if len(known) >= shortest && !strings.HasPrefix(id, known) && document.Misspelt(id, []string{known}) {
			return known
		}
	}
	return ""
}
