package config

import (
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/config/document"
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

// Expired reports whether a reset has fallen due between last, the time of the conversation's last turn, and now. The
// daily hour is taken in the time zone of now.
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
	passedHour := policy.Daily && last.Before(due)
	idleTooLong := policy.Idle > 0 && now.Sub(last) > policy.Idle
	return passedHour || idleTooLong
}

func (l *loader) readReset(node *document.Node) {
	var session struct {
		Reset       *document.Node `json:"reset"`
		ByChannel   *document.Node `json:"resetByChannel"`
		IdleMinutes int            `json:"idleMinutes"`
	}
	l.decoder.Shared(node, &session)
	l.config.Reset.Default = l.readResetPolicy(session.Reset)
	if !session.Reset.Present() {
		l.config.Reset.Default.Idle = l.duration(node.Get("idleMinutes"), session.IdleMinutes, time.Minute)
	}
	l.config.Reset.ByChannel = map[string]ResetPolicy{}
	for _, channel := range l.decoder.Members(session.ByChannel) {
		l.config.Reset.ByChannel[strings.ToLower(channel.Name)] = l.readResetPolicy(channel)
	}
}

func (l *loader) readResetPolicy(node *document.Node) ResetPolicy {
	const defaultHour, lastHour = 4, 23
	policy := struct {
		Mode        string `json:"mode"`
		AtHour      int    `json:"atHour"`
		IdleMinutes int    `json:"idleMinutes"`
	}{AtHour: defaultHour}
	l.decoder.Strict(node, &policy)
	l.checkOneOf(node.Get("mode"), policy.Mode, "daily", "idle", "none")
	switch {
	case policy.AtHour > lastHour:
		l.failf(node.Get("atHour"), "must be an hour from 0 to %d", lastHour)
	case policy.Mode == "idle" && policy.IdleMinutes == 0:
		l.failf(node.Get("idleMinutes"), `must be above 0 with mode: "idle"`)
	case policy.Mode == "none":
		return ResetPolicy{}
	}
	return ResetPolicy{
		Daily:  policy.Mode == "daily" || policy.Mode == "" && node.Get("atHour").Present(),
		AtHour: policy.AtHour,
		Idle:   l.duration(node.Get("idleMinutes"), policy.IdleMinutes, time.Minute),
	}
}
