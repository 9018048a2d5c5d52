package acp

import "github.com/turnpike/turnpike/turn"

// Usage is an agent's count of tokens.
type Usage struct {
	InputTokens, OutputTokens, CachedReadTokens, CachedWriteTokens, ThoughtTokens, TotalTokens int64
}

// tokens converts the counts. Agents differ on whether the input includes cached tokens, and the output thoughts. The
// total shows which they have counted apart.
func (u Usage) tokens() turn.Usage {
	tokens := turn.Usage{
		Input: u.InputTokens, Output: u.OutputTokens, CacheRead: u.CachedReadTokens, CacheWrite: u.CachedWriteTokens,
	}
	cached := u.CachedReadTokens + u.CachedWriteTokens
	apart := u.TotalTokens - u.InputTokens - u.OutputTokens
	if apart == u.ThoughtTokens && apart != cached || apart == cached+u.ThoughtTokens {
		tokens.Output += u.ThoughtTokens
	}
	if (apart == 0 || apart == u.ThoughtTokens) && apart != cached && cached <= u.InputTokens {
		tokens.Input -= cached
	}
	return tokens
}

// Sum adds two counts.
func Sum(a, b turn.Usage) turn.Usage {
	return turn.Usage{
		Input: a.Input + b.Input, Output: a.Output + b.Output,
		CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite,
	}
}

// Since returns what a running total has gained. A total that has shrunk was begun anew.
func Since(before, total turn.Usage) turn.Usage {
	gained := turn.Usage{
		Input: total.Input - before.Input, Output: total.Output - before.Output,
		CacheRead: total.CacheRead - before.CacheRead, CacheWrite: total.CacheWrite - before.CacheWrite,
	}
	if min(gained.Input, gained.Output, gained.CacheRead, gained.CacheWrite) < 0 {
		return total
	}
	return gained
}

// usageOf is the inverse of tokens.
func usageOf(tokens turn.Usage) Usage {
	return Usage{
		InputTokens: tokens.Input, OutputTokens: tokens.Output,
		CachedReadTokens: tokens.CacheRead, CachedWriteTokens: tokens.CacheWrite,
		TotalTokens: tokens.Input + tokens.Output + tokens.CacheRead + tokens.CacheWrite,
	}
}
