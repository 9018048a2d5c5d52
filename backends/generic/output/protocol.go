package output

import (
	"slices"

	"github.com/turnpike/turnpike/turn"
)

var (
	// runWords mark a field that describes a model's run, which a model has no cause to put into its answer.
	runWords = vocabularyOf(`usage stats model tokens cost duration elapsed latency session level choices candidates`)
	// envelopeFields are the plain names of the other fields that a CLI may put around an answer.
	envelopeFields = vocabularyOf(`result response text content message finaltext parts delta error errors warnings
		status success ok done id meta metadata timestamp created createdat version provider`)
)

// isProtocol reports whether a document's records are the CLI's own. Otherwise all of the output is the model's text,
// with some JSON in it. Where the config does not name the output, this is a guess.
func (p *jsonParser) isProtocol(doc document) bool {
	switch {
	case doc.quoted || len(doc.records) == 0 && !doc.cut:
		return false
	case p.declared:
		return true
	case doc.proseBefore && doc.proseAfter:
		return false
	case doc.proseBefore || doc.proseAfter:
		return slices.ContainsFunc(doc.records, p.isUnmistakable)
	case doc.cut || slices.ContainsFunc(doc.records, p.describesRun):
		return true
	}
	isList := doc.inArray && len(doc.records) > 1
	return !isList && slices.ContainsFunc(doc.records, record.isEnvelope)
}

// isUnmistakable reports whether a record is the CLI's even where it stands next to prose, such as a greeting.
func (p *jsonParser) isUnmistakable(r record) bool {
	countsTokens := usageInObject(r.get("usage")) != (turn.Usage{}) || r.get("stats").IsObject()
	return countsTokens || r.sessionID(p.idFields) != "" || r.kind == "result"
}

// describesRun reports whether a record has a type, a role or a field that belongs to a model's run.
func (p *jsonParser) describesRun(r record) bool {
	hasKnownType := r.kind != "" && (r.isAboutTurn() || toolWords.hasAny(r.words) || r.has("item"))
	hasKnownRole := r.role() != "" && assistantRoles.has(r.role())
	if hasKnownType || hasKnownRole || p.isUnmistakable(r) || r.has("is_error") || r.stopReason() != "" {
		return true
	}
	for field := range r.fields {
		if runWords.hasAny(wordsOf(field)) {
			return true
		}
	}
	return false
}

// isEnvelope reports whether a record does no more than wrap an answer or an error, as {"message":"hi"} does.
// {"name":"Bob","message":"hi"} is data that the model was asked for.
func (r record) isEnvelope() bool {
	if r.first("result", "response") != "" {
		return true
	}
	for field := range r.fields {
		if !envelopeFields.has(plainName(field)) {
			return false
		}
	}
	_, failed := r.problem()
	return failed || len(r.fields) == 0 || r.has(textPaths...)
}
