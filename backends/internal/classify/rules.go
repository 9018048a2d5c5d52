package classify

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	// statusOverloaded is Anthropic's own.
	statusOverloaded = 529
	// longestDoubtfulWait is the longest wait that is taken from words which may be a quote.
	longestDoubtfulWait = time.Minute
)

func (e *evidence) class() turn.Class {
	// A request that is larger than a whole minute's allowance gets a rate limit's status, but no wait helps it.
	exceedsAllowance := e.status == http.StatusTooManyRequests && oversizedRequest().MatchString(e.words.lower)
	if e.status == http.StatusRequestEntityTooLarge || exceedsAllowance {
		return turn.ClassContextOverflow
	}
	// A 404 is never about billing. Such a code may be the name of the model that was not found.
	codeIsModelName := e.status == http.StatusNotFound && e.codedClass == turn.ClassBilling
	if e.codedClass != "" && !codeIsModelName {
		return e.codedClass
	}
	class := e.classOfStatus()
	// Google words a per-minute limit like an empty account, but says when it ends.
	mayBeLimit := class == turn.ClassBilling && e.status != http.StatusPaymentRequired && !e.refusesRequest()
	if mayBeLimit && !e.words.retryTime(e.at).IsZero() {
		return turn.ClassRateLimit
	}
	return class
}

// classOfStatus lets the words choose only among the causes that vendors really send under the status.
func (e *evidence) classOfStatus() turn.Class {
	switch e.status {
	case 0:
		return e.classOfWords()
	case http.StatusUnauthorized:
		return turn.ClassAuth
	case http.StatusPaymentRequired:
		return turn.ClassBilling
	case http.StatusForbidden:
		return e.classOfForbidden()
	case http.StatusNotFound:
		return turn.ClassModelNotFound
	case http.StatusRequestTimeout:
		return turn.ClassTimeout
	case http.StatusTooManyRequests:
		return cmp.Or(firstClass(e.words.says, emptyAccount, overload), turn.ClassRateLimit)
	case http.StatusServiceUnavailable, statusOverloaded:
		return turn.ClassOverloaded
	}
	if e.status < http.StatusInternalServerError {
		return cmp.Or(e.classOfSpecificSigns(e.startsWith), turn.ClassInvalid)
	}
	// Gemini's CLI and some gateways pass on a 404 as a 500.
	if e.words.matches(missingModel()) {
		return turn.ClassModelNotFound
	}
	return cmp.Or(firstClass(e.words.says, overflow, refusal, overload), turn.ClassServerError)
}

// classOfForbidden reads a 403. Moderation and firewalls send one in words that no list can cover, so it is about the
// one request unless it shows a sign of the login.
//
// The signs of a refused request or model count even in a quote. A caller could otherwise have them ignored, by
// putting the vendor's words into a prompt that the vendor will refuse.
func (e *evidence) classOfForbidden() turn.Class {
	if e.words.shows(refusalSigns) || e.codeSays(refusalSigns) {
		return turn.ClassInvalid
	}
	if forbiddenModel().MatchString(e.words.lower) || missingModel().MatchString(e.words.lower) {
		return turn.ClassModelNotFound
	}
	ofLogin := firstClass(e.openingSays, emptyAccount, billingOff, usedUp, signs{turn.ClassAuth, loginRefusedSigns})
	switch {
	case ofLogin != "":
		return ofLogin
	case e.hasCode(permissionCodes...) && !e.words.shows(blockedRequestSigns):
		return turn.ClassAuth
	default:
		return turn.ClassInvalid
	}
}

// classOfWords reads a message that has no status.
func (e *evidence) classOfWords() turn.Class {
	class := cmp.Or(e.classOfSpecificSigns(e.words.says), firstClass(e.words.says, limitHints))
	if class == "" && e.words.says([]string{"forbidden"}) {
		return e.classOfForbidden()
	}
	hinted := firstClass(e.words.says, loginHints, capacityHints, timeoutHints, serverHints, requestHints)
	return cmp.Or(class, hinted, turn.ClassUnknown)
}

// classOfSpecificSigns returns the class that a specific sign points to, or "". The signs that start a cooldown are
// looked for with hasCooldownSign, and the others anywhere in the message.
func (e *evidence) classOfSpecificSigns(hasCooldownSign func(phrases []string) bool) turn.Class {
	class := cmp.Or(
		firstClass(e.words.says, overflow, refusal),
		firstClass(hasCooldownSign, emptyAccount, badKey, usedUp),
		firstClass(e.words.says, overload),
	)
	if class == "" && e.words.matches(missingModel()) {
		return turn.ClassModelNotFound
	}
	return class
}

// firstClass returns the class of the first candidate whose phrases are found, or "".
func firstClass(found func(phrases []string) bool, candidates ...signs) turn.Class {
	for _, candidate := range candidates {
		if found(candidate.phrases) {
			return candidate.class
		}
	}
	return ""
}

// showsLostSession reports whether the CLI could not find the session to resume. Any other cause comes first:
// "Your session has expired, log in again" is about a login.
func (e *evidence) showsLostSession(class turn.Class) bool {
	isVague := class == turn.ClassUnknown || class == turn.ClassInvalid || class == turn.ClassModelNotFound
	return isVague && e.codedClass == "" && e.words.matches(lostSession())
}

// mayComeFromQuote reports whether a class would put the whole login into a cooldown on the strength of words that
// stand where a quote could.
func (e *evidence) mayComeFromQuote(class turn.Class) bool {
	switch class {
	case turn.ClassAuth:
		hints := slices.Concat(loginHints.phrases, badKey.phrases)
		return !e.hasStatusOrCode() && !e.labelsSay(hints) && !e.openingSays(hints)
	case turn.ClassBilling:
		return !e.isSurelyAboutLimit()
	default:
		return false
	}
}

func (e *evidence) hasStatusOrCode() bool { return e.statusIsSure || e.codedClass != "" }

// isSurelyAboutLimit reports, of a failure that reads like a limit or an empty account, whether more shows this than
// words which could be a quote.
func (e *evidence) isSurelyAboutLimit() bool {
	phrases := slices.Concat(usedUp.phrases, emptyAccount.phrases, limitHints.phrases)
	return e.hasStatusOrCode() || e.labelsSay(phrases) || e.startsWith(phrases)
}

// resultFor adds to a class what goes with it.
func (e *evidence) resultFor(class turn.Class) Result {
	return Result{
		Class:      class,
		RetryAt:    e.retryTime(class),
		WholeLogin: class == turn.ClassRateLimit && e.limitsWholeLogin(),
		Rejected:   class == turn.ClassInvalid && e.isMalformed(),
	}
}

// retryTime returns when to try again, or the zero time. The message of a refused request never gives the time, since
// all but its opening may be a quote.
func (e *evidence) retryTime(class turn.Class) time.Time {
	if !MayWait(class) || e.refusesRequest() {
		return time.Time{}
	}
	at := e.words.retryTime(e.at)
	startsCooldown := class == turn.ClassRateLimit || class == turn.ClassBilling
	if startsCooldown && at.Sub(e.at) > longestDoubtfulWait && !e.isSurelyAboutLimit() {
		return time.Time{}
	}
	return at
}

func (e *evidence) limitsWholeLogin() bool {
	switch {
	case limitOfModel().MatchString(e.words.lower):
		return false
	case e.hasCode("usagelimitreached", "usagelimitexceeded"):
		return true
	case e.refusesRequest():
		return e.startsWith(loginLimitSigns)
	default:
		return e.isSurelyAboutLimit() && e.words.says(loginLimitSigns)
	}
}

// isMalformed tells a request that the API could not read from one that moderation turned down.
func (e *evidence) isMalformed() bool {
	malformed := e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity ||
		e.status == 0 && e.words.says(malformedSigns)
	return malformed && e.codedClass != turn.ClassInvalid && !e.words.says(refusalSigns)
}
