package config

import (
	"strings"
	"time"
)

// ResetPolicies say when a conversation starts afresh by itself. The zero value means never.
type ResetPolicies struct {
	Default ResetPolicy
	// ByChannel replaces Default for a request's channel, in lower case.
	ByChannel map[string]ResetPolicy
}

// ResetPolicy ends a conversation's sessions at an hour of each day, after an idle time, or at the earlier of the two.
type ResetPolicy struct {
	Daily  bool
	AtHour int
	// Idle of 0 means no limit.
	Idle time.Duration
}

// Expired reports whether a reset fell due since the conversation's last turn. The hour is read in now's time zone.
func (p ResetPolicies) Expired(channel string, last, now time.Time) bool {
	policy, own := p.ByChannel[strings.ToLower(channel)]
	if !own {
		policy = p.Default
	}
	if last.IsZero() {
		return false
	}
	year, month, day := now.Date()
	due := time.Date(year, month, day, policy.AtHour, 0, 0, 0, now.Location())
	if due.After(now) {
		due = time.Date(year, month, day-1, policy.AtHour, 0, 0, 0, now.Location())
	}
	return policy.Daily && last.Before(due) || policy.Idle > 0 && now.Sub(last) > policy.Idle
}
