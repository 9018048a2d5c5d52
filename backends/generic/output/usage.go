package output

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

// usageInObject reads token counts under any vendor's names.
func usageInObject(object gjson.Result) turn.Usage {
	if !object.IsObject() {
		return turn.Usage{}
	}
	// Our input count leaves out cached tokens, as Gemini's "input" does. OpenAI's count of the prompt includes them,
	// so they are taken off. Anthropic's does not, and its cache counts have names of their own.
	var input, prompt, cachedWithin, writtenWithin int64
	var usage turn.Usage
	for key, value := range object.ForEach {
		count := max(value.Int(), 0)
		switch key.Str {
		case "input":
			input = count
		case "input_tokens", "inputTokens", "prompt_tokens", "prompt":
			prompt = count
		case "output", "output_tokens", "outputTokens", "completion_tokens", "candidates":
			usage.Output = count
		case "cached", "cached_input_tokens":
			cachedWithin = count
		case "input_tokens_details", "prompt_tokens_details":
			cachedWithin = max(value.Get("cached_tokens").Int(), 0)
		case "cache_read_input_tokens", "cacheRead":
			usage.CacheRead = count
		case "cache_write_input_tokens":
			writtenWithin = count
		case "cache_creation_input_tokens", "cacheWrite":
			usage.CacheWrite = count
		}
	}
	usage.Input = cmp.Or(input, max(max(prompt-cachedWithin, 0)-writtenWithin, 0))
	usage.CacheRead = cmp.Or(usage.CacheRead, cachedWithin)
	usage.CacheWrite = cmp.Or(usage.CacheWrite, writtenWithin)
	return usage
}

// usageInStats reads Gemini's stats, which are flat in stream-json and by model in json.
func usageInStats(stats gjson.Result) turn.Usage {
	sum := usageInObject(stats)
	if sum != (turn.Usage{}) {
		return sum
	}
	for _, model := range stats.Get("models").ForEach {
		usage := usageInObject(model.Get("tokens"))
		sum.Input += usage.Input
		sum.Output += usage.Output
		sum.CacheRead += usage.CacheRead
	}
	return sum
}

// withStep adds the tokens of one of opencode's steps to a count.
func withStep(usage turn.Usage, tokens gjson.Result) turn.Usage {
	count := func(path string) int64 { return max(tokens.Get(path).Int(), 0) }
	usage.Input += count("input")
	usage.Output += count("output") + count("reasoning")
	usage.CacheRead += count("cache.read")
	usage.CacheWrite += count("cache.write")
	return usage
}

// usageSince returns how much a running total has grown. A total that has fallen was reset, as Codex's is after a
// context overflow, and so counts whole.
func usageSince(before, total turn.Usage) turn.Usage {
	gain := turn.Usage{
		Input: total.Input - before.Input, Output: total.Output - before.Output,
		CacheRead: total.CacheRead - before.CacheRead, CacheWrite: total.CacheWrite - before.CacheWrite,
	}
	if min(gain.Input, gain.Output, gain.CacheRead, gain.CacheWrite) < 0 {
		return total
	}
	return gain
}
