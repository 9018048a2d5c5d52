package lanes

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// Needs is a set of features that a process must know in order to deal with a turn. A release that lacks one would
// ignore a part of the request, so only a worker that announces them all may take the turn. A plain turn has none.
type Needs uint32

// The needs. They are stored as these bits, so a new one goes at the end.
const (
	NeedTools Needs = 1 << iota
	NeedResults
	NeedSchema
	NeedFiles
	NeedStop
	NeedMaxTokens
	NeedSampling
	NeedFork
	NeedApprovals
	NeedWholeHistory
	// KnownNeeds are those that this release meets.
	KnownNeeds Needs = 1<<iota - 1
)

// FirstNeeds are those that came together, so that a worker meets all or none of them.
const FirstNeeds = NeedWholeHistory - 1

var needNames = []string{
	"tools", "toolResults", "schema", "files", "stop", "maxTokens", "sampling", "fork", "approvals", "wholeHistory",
}

// NeedsOf returns what a request needs.
func NeedsOf(r turn.Request) (needs Needs) {
	need := func(need Needs, asked bool) {
		if asked {
			needs |= need
		}
	}
	need(NeedTools, len(r.Tools) > 0)
	need(NeedSchema, len(r.Schema) > 0)
	need(NeedStop, len(r.Stop) > 0)
	need(NeedMaxTokens, r.MaxTokens > 0)
	need(NeedSampling, len(r.Sampling.Options()) > 0)
	need(NeedFork, r.Fork != "")
	need(NeedApprovals, r.Approvals)
	need(NeedWholeHistory, r.WholeHistory)
	for _, message := range append(slices.Clip(r.History), r.UserMessage()) {
		need(NeedTools, len(message.ToolCalls) > 0)
		need(NeedResults, len(message.ToolResults) > 0)
		need(NeedFiles, len(message.Files) > 0)
	}
	return needs
}

// Cover reports whether the set has all of the others.
func (n Needs) Cover(others Needs) bool { return others&^n == 0 }

// Rounded returns none for a plain turn, and otherwise at least all of FirstNeeds. Turns that the same workers can
// take then wait in the same line.
func (n Needs) Rounded() Needs {
	if n == 0 {
		return 0
	}
	return n | FirstNeeds
}

// String names the request's fields that cause the needs.
func (n Needs) String() string {
	var names []string
	for bit, name := range needNames {
		if n.Cover(1 << bit) {
			names = append(names, name)
		}
	}
	if !KnownNeeds.Cover(n) {
		names = append(names, "a later release")
	}
	return strings.Join(names, ", ")
}
