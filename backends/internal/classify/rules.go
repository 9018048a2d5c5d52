package classify

import (
	"cmp"
	"net/http"

	"github.com/turnpike/turnpike/turn"
)

// statusOverloaded is Anthropic's own.
const statusOverloaded = 529

func (e *evidence) judge(words *wording) Result {
	status := e.statusIn(words)
	class, coded := classOfCode[e.code]
	switch {
	// A request that is larger than a whole minute's allowance gets a rate limit's status or code, but no wait helps it.
	case status == http.StatusRequestEntityTooLarge,
		status == http.StatusTooManyRequests && oversizedRequest().MatchString(words.whole):
		class = turn.ClassContextOverflow
	case !coded || status == http.StatusNotFound && class == turn.ClassBilling:
		class = classOfStatus(status, words)
		// Google words a per-minute limit like an empty account, but says when it ends.
		if class == turn.ClassBilling && status != http.StatusPaymentRequired && !words.retryTime(e.at).IsZero() {
			class = turn.ClassRateLimit
		}
	}
	// "Your session has expired, log in again" is about a login.
	mayBeLost := class == turn.ClassUnknown || class == turn.ClassInvalid || class == turn.ClassModelNotFound
	if mayBeLost && !coded && words.matches(lostSession()) {
		return Result{Class: turn.ClassUnknown, SessionLost: true}
	}
	return e.verdictOf(class, words)
}

// verdictOf adds what goes with a class.
func (e *evidence) verdictOf(class turn.Class, words *wording) Result {
	result := Result{Class: class}
	if MayWait(class) {
		result.RetryAt = words.retryTime(e.at)
	}
	switch class {
	case turn.ClassRateLimit:
		ofLogin := e.code == "usagelimitreached" || e.code == "usagelimitexceeded" || words.says(loginLimitSigns)
		result.WholeLogin = ofLogin && !limitOfModel().MatchString(words.whole)
	case turn.ClassInvalid:
		status := e.statusIn(words)
		malformed := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity ||
			status == 0 && words.says(malformedSigns)
		result.Rejected = malformed && classOfCode[e.code] != turn.ClassInvalid && !words.says(refusalSigns)
	default:
	}
	return result
}

// MayWait reports whether a failure of this class may say when to try again.
func MayWait(class turn.Class) bool { return class.Transient() || class == turn.ClassBilling }

// statusIn returns the status that was given, or else the one that the code or the words stand for.
func (e *evidence) statusIn(words *wording) int {
	status, ofCode := e.status, statusOfCode[e.code]
	if status < http.StatusBadRequest {
		status = 0
	}
	if status == 0 || isCatchAll(status) && ofCode != 0 && !isCatchAll(ofCode) {
		status = ofCode
	}
	if status == 0 {
		return words.status()
	}
	return status
}

func isCatchAll(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusInternalServerError
}

// classOfStatus lets the words choose only among the causes that vendors really send under the status.
func classOfStatus(status int, words *wording) turn.Class {
	switch {
	case status == 0:
		return classOfWords(words)
	case status == http.StatusUnauthorized:
		return turn.ClassAuth
	case status == http.StatusPaymentRequired:
		return turn.ClassBilling
	case status == http.StatusForbidden:
		return classOfForbidden(words)
	case status == http.StatusNotFound:
		return turn.ClassModelNotFound
	case status == http.StatusRequestTimeout:
		return turn.ClassTimeout
	case status == http.StatusTooManyRequests:
		return cmp.Or(words.classBy(emptyAccount, overload), turn.ClassRateLimit)
	case status == http.StatusServiceUnavailable || status == statusOverloaded:
		return turn.ClassOverloaded
	// Gemini's CLI and some gateways pass on a 404 as a 500.
	case status >= http.StatusInternalServerError && words.matches(missingModel()):
		return turn.ClassModelNotFound
	case status >= http.StatusInternalServerError:
		return cmp.Or(words.classBy(overflow, refusal, overload), turn.ClassServerError)
	}
	return cmp.Or(classOfPlainWords(words), turn.ClassInvalid)
}

// classOfForbidden tells a refused login from a refused request or model. Their signs count even in a quote: a caller
// could otherwise rest the login for everyone, by putting the vendor's words into a prompt that it will refuse.
func classOfForbidden(words *wording) turn.Class {
	switch {
	case words.shows(refusalSigns):
		return turn.ClassInvalid
	case forbiddenModel().MatchString(words.whole) || missingModel().MatchString(words.whole):
		return turn.ClassModelNotFound
	}
	return cmp.Or(words.classBy(emptyAccount, billingOff, usedUp), turn.ClassAuth)
}

// classOfPlainWords reads the phrases that leave no doubt, and so tell more than a 400 does.
func classOfPlainWords(words *wording) turn.Class {
	class := words.classBy(overflow, refusal, emptyAccount, badKey, usedUp, overload)
	if class == "" && words.matches(missingModel()) {
		return turn.ClassModelNotFound
	}
	return class
}

func classOfWords(words *wording) turn.Class {
	class := cmp.Or(classOfPlainWords(words), words.classBy(limitHints))
	if class == "" && words.says([]string{"forbidden"}) {
		return classOfForbidden(words)
	}
	hinted := words.classBy(loginHints, capacityHints, timeoutHints, serverHints, requestHints)
	return cmp.Or(class, hinted, turn.ClassUnknown)
}
