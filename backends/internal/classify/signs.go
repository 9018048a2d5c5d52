package classify

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// classOfCode holds the structured codes, folded, that name one cause.
var classOfCode = map[string]turn.Class{
	"contextlengthexceeded":  turn.ClassContextOverflow,
	"contextwindowexceeded":  turn.ClassContextOverflow,
	"exceedcontextsizeerror": turn.ClassContextOverflow,
	"prompttoolong":          turn.ClassContextOverflow,
	"requesttoolarge":        turn.ClassContextOverflow,

	"insufficientquota":       turn.ClassBilling,
	"billingerror":            turn.ClassBilling,
	"billinghardlimitreached": turn.ClassBilling,
	"billingdisabled":         turn.ClassBilling,
	"billingnotactive":        turn.ClassBilling,

	"invalidapikey": turn.ClassAuth,
	"apikeyinvalid": turn.ClassAuth,

	"ratelimitexceeded": turn.ClassRateLimit,
	"usagelimitreached": turn.ClassRateLimit,

	"overloadederror":    turn.ClassOverloaded,
	"serveroverloaded":   turn.ClassOverloaded,
	"serverisoverloaded": turn.ClassOverloaded,

	"modelnotfound":      turn.ClassModelNotFound,
	"deploymentnotfound": turn.ClassModelNotFound,

	"contentblocked":         turn.ClassInvalid,
	"contentfiltered":        turn.ClassInvalid,
	"moderationerror":        turn.ClassInvalid,
	"sensitivewordsdetected": turn.ClassInvalid,
	"contentfilter":          turn.ClassInvalid,
	"contentpolicyviolation": turn.ClassInvalid,
	"moderationblocked":      turn.ClassInvalid,
	"invalidprompt":          turn.ClassInvalid,
	"datainspectionfailed":   turn.ClassInvalid,
	"cyberpolicy":            turn.ClassInvalid,
	"biopolicy":              turn.ClassInvalid,
	"refusal":                turn.ClassInvalid,
}

// statusOfCode holds the structured codes, folded, that say no more than a status does.
var statusOfCode = map[string]int{
	"invalidrequesterror":  http.StatusBadRequest,
	"invalidrequest":       http.StatusBadRequest,
	"invalidargument":      http.StatusBadRequest,
	"badrequest":           http.StatusBadRequest,
	"badrequesterror":      http.StatusBadRequest,
	"authenticationerror":  http.StatusUnauthorized,
	"authenticationfailed": http.StatusUnauthorized,
	"unauthenticated":      http.StatusUnauthorized,
	"unauthorized":         http.StatusUnauthorized,
	"forbidden":            http.StatusForbidden,
	"permissionerror":      http.StatusForbidden,
	"permissiondenied":     http.StatusForbidden,
	"notfounderror":        http.StatusNotFound,
	"ratelimit":            http.StatusTooManyRequests,
	"ratelimiterror":       http.StatusTooManyRequests,
	"resourceexhausted":    http.StatusTooManyRequests,
	"usagelimitexceeded":   http.StatusTooManyRequests,
	"apierror":             http.StatusInternalServerError,
	"servererror":          http.StatusInternalServerError,
	"internalservererror":  http.StatusInternalServerError,
}

// signs are the phrases, in lower case, that point to a class.
//
// A vendor's longer wording is listed beside the short one, because a phrase that the caller has used is ignored.
// A bank's bot may well speak of a "credit balance", and "credit balance is too low" must then still be recognised.
type signs struct {
	class   turn.Class
	phrases []string
}

// These signs are specific enough to overrule a vague status, such as 400 or 500.
var (
	overflow = signs{turn.ClassContextOverflow, []string{
		"prompt is too long", "prompt too long", "context window", "context length", "context_length", "context size",
		"maximum number of tokens allowed", "request_too_large", "model's maximum context length is",
		"exceeds the context window of", "input length exceeds the context", "exceeds the available context",
	}}
	refusal      = signs{turn.ClassInvalid, refusalSigns}
	emptyAccount = signs{turn.ClassBilling, []string{
		"credit balance", "credit balance is too low", "too low to access the", "insufficient_quota",
		"insufficient credit", "insufficient balance", "billing_error", "billing details",
		"check your plan and billing", "payment required", "out of credits",
	}}
	badKey = signs{turn.ClassAuth, []string{
		"api key not valid", "please pass a valid api key", "api key expired", "invalid api key", "incorrect api key",
		"invalid x-api-key", "invalid_api_key", "api_key_invalid", "organization has been disabled",
	}}
	usedUp = signs{turn.ClassRateLimit, append([]string{
		"rate limit exceeded", "rate limit reached", "key limit exceeded", "quota exceeded",
	}, loginLimitSigns...)}
	overload = signs{turn.ClassOverloaded, []string{"overloaded", "overloaded_error", "repeated 529"}}
	// billingOff is read only under a 403, which Google gives a project without billing.
	billingOff = signs{turn.ClassBilling, []string{"billing", "requires billing to be enabled"}}
)

// These signs are mere hints, which are read only when there is no status.
var (
	limitHints = signs{turn.ClassRateLimit, []string{
		"rate limit", "rate_limit", "rate-limit", "rate_limit_error", "too many requests", "usage limit", "hit your",
		"quota", "resource_exhausted", "been exhausted", "exhausted your", "exceeded your current quota",
	}}
	loginHints = signs{turn.ClassAuth, []string{
		"unauthorized", "unauthenticated", "authenticat", "authentication_error", "not logged in", "log in", "login",
		"please run /login", "sign in", "api key", "api_key", "auth method", "missing environment variable",
		"token expired", "token has expired", "session token",
	}}
	capacityHints = signs{turn.ClassOverloaded, []string{"at capacity", "service unavailable"}}
	timeoutHints  = signs{turn.ClassTimeout, []string{"timed out", "idle timeout", "deadline exceeded", "etimedout"}}
	serverHints   = signs{turn.ClassServerError, []string{
		"server error", "server_error", "internal error", "api_error", "bad gateway", "high demand",
		"connection refused", "connection reset", "connection failed", "connection dropped", "connection error",
		"econnrefused", "econnreset", "fetch failed", "stream disconnected", "no such host", "network is unreachable",
	}}
	requestHints = signs{turn.ClassInvalid, append([]string{"input_too_large"}, malformedSigns...)}
)

// These tell whether a 403 is about the login or about one request.
var (
	// loginRefusedSigns name the key, its permissions, its account or the region that it is used from.
	loginRefusedSigns = []string{
		"api key", "api-key", "api_key", "apikey", "invalid key", "access key", "credential", "oauth", "access token",
		"security token", "bearer token", "invalid token", "token expired", "token has expired", "token is invalid",
		"authenticat", "unauthorized", "not authorized", "permission", "insufficient scope", "missing scope",
		"account is suspended", "account has been", "organization has been", "has been suspended",
		"country", "region", "territory", "location is not supported", "ip address",
		// This is all that Anthropic says to a region that it does not serve.
		"request not allowed",
	}
	// permissionCodes are folded. A gateway may give one to every 403, so they yield to blockedRequestSigns.
	permissionCodes     = []string{"permissionerror", "permissiondenied", "accessdeniedexception"}
	blockedRequestSigns = []string{
		"blocked", "violat", "terms of", "harmful", "unsafe", "safety", "sensitive", "flagged", "filtered", "<html",
	}
)

var (
	// malformedSigns stand for a 400, and refusalSigns for a request that moderation turned down.
	malformedSigns = []string{"invalid_request", "invalid_request_error", "invalid_argument"}
	refusalSigns   = []string{
		"moderation", "was flagged", "been flagged", "flagged as", "flagged for", "content filter", "content_filter",
		"content policy", "content_policy", "content management policy", "usage policy", "usage policies",
		"usage guidelines", "policy violation", "policy_violation", "safety system", "safety filter", "safety reasons",
		"prohibited_content", "prohibited content", "inappropriate content", "guardrail",
	}
	// loginLimitSigns are how vendors word the limit of a subscription or a whole organisation.
	loginLimitSigns = []string{
		"hit your limit", "hit your usage limit", "hit your session limit", "hit your weekly limit",
		"reached your usage limit", "reached your session usage limit", "reached your weekly usage limit",
		"usage limit reached", "usage limit has been reached", "usage_limit_reached", "5-hour limit reached",
		"session limit reached", "weekly limit reached", "specified api usage limits", "out of extra usage",
		"spending cap", "specified workspace api usage limits",
	}
)

var (
	// statusInText matches an HTTP status that a message names, as in "API Error: 429".
	statusInText = lazyregexp.New(`(?:^|\b(?:status|status code|http|error|code|rejected|repeated)"?[:= (]+)` +
		`([45]\d\d)\b`)
	lostSession = lazyregexp.New(`\b(?:session|conversation|thread)(?:[ _]id)?:?(?: \S+)?[ _](?:was |has |is )?` +
		`(?:not[ _]found|expired|does not exist|invalid|unknown)` +
		`|\b(?:unknown|invalid|expired|no such|could not find|couldn't find) (?:session|conversation|thread)\b` +
		`|\bno (?:conversation|rollout|session|previous sessions) found|error resuming session`)
	missingModel = lazyregexp.New(`\bmodel:?(?: \S+)? (?:was |is )?(?:not found|does not exist|not supported)` +
		`|\bmodels/\S+ is not found|\b(?:unknown|invalid|no such|unsupported) model\b|model_not_found` +
		`|issue with the selected model`)
	forbiddenModel = lazyregexp.New(`\b(?:access|use|call|invoke|verified for) (?:to )?(?:the |this |that )?` +
		`(?:\w+ )?model\b` +
		`|\bmodel\b.{0,300}\b(?:not (?:available|allowed|enabled|permitted|accessible|supported)|unavailable|blocked)` +
		`|\bmodel\b.{0,300}\b(?:requires a subscription|is restricted|is gated)`)
	// limitOfModel matches a limit that leaves the login's other models usable.
	limitOfModel = lazyregexp.New(`\b(?:opus|sonnet|haiku)\b[\w .]{0,20} limit` +
		`|\blimit (?:reached )?for (?:the |this |all \w+ )?(?:model|gpt|gemini|claude|codex|opus|sonnet)|another model`)
	oversizedRequest = lazyregexp.New(`request too large for .{1,300} in organization`)
)
