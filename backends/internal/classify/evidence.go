package classify

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// evidence is a Report, prepared for the rules.
type evidence struct {
	// status is the one that was given, or else the one that a code or the message stands for. It may be 0.
	status int
	// statusIsSure says that there is a status, and that it cannot have come from a quote.
	statusIsSure bool
	// codes are folded.
	codes []string
	// codedClass is the class that one of the codes names, or "".
	codedClass turn.Class
	words      *wording
	opening    opening
	at         time.Time
}

func newEvidence(report Report, words *wording) *evidence {
	e := &evidence{words: words, opening: words.findOpening(), at: report.At}
	if report.Status >= http.StatusBadRequest {
		e.status = report.Status
	}
	for _, code := range report.Codes {
		e.addCode(fold(code))
	}
	if e.status != 0 {
		e.statusIsSure = true
		return e
	}
	status, offset := words.status()
	switch {
	case status != 0 && offset < e.opening.start:
		e.status = status
		e.statusIsSure = true
	case e.labelsSay(malformedSigns):
		e.status = http.StatusBadRequest
		e.statusIsSure = true
	default:
		e.status = status
	}
	return e
}

func (e *evidence) addCode(code string) {
	e.codes = append(e.codes, code)
	if e.codedClass == "" {
		e.codedClass = classOfCode[code]
	}
	status, known := statusOfCode[code]
	if known && (e.status == 0 || isCatchAll(e.status) && !isCatchAll(status)) {
		e.status = status
	}
}

// isCatchAll reports whether vendors and gateways send a status for failures of every kind.
func isCatchAll(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusInternalServerError
}

// refusesRequest reports whether the status says that something in the request is wrong. These are the failures whose
// messages quote the request, and which a caller can bring about at will.
func (e *evidence) refusesRequest() bool {
	switch e.status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	default:
		return e.status >= http.StatusBadRequest && e.status < http.StatusInternalServerError
	}
}

func (e *evidence) hasCode(codes ...string) bool {
	return slices.ContainsFunc(e.codes, func(code string) bool { return slices.Contains(codes, code) })
}

// codeSays reports whether one of the phrases is part of a code, as "region" is of "unsupported_country_region".
// It passes over the codes that only repeat a status.
func (e *evidence) codeSays(phrases []string) bool {
	return slices.ContainsFunc(e.codes, func(code string) bool {
		_, repeatsStatus := statusOfCode[code]
		isPart := func(phrase string) bool { return strings.Contains(code, fold(phrase)) }
		return !repeatsStatus && slices.ContainsFunc(phrases, isPart)
	})
}
