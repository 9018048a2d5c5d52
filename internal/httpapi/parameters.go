package httpapi

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// checkParameters refuses an unknown query parameter, since a misspelt filter or account would reach the wrong
// turns.
func checkParameters(values url.Values, known ...string) error {
	for name := range values {
		if !slices.Contains(known, name) {
			return turn.Refuse(turn.CodeInvalid, "the parameter %.40q is not one of %v", name, known)
		}
	}
	return nil
}

// targetAccount returns the account that a call is about: the caller's, or the one that the operator names. It refuses
// any parameter but "account" and the others that it is given.
func targetAccount(x *httpio.Exchange, others ...string) (string, error) {
	values := x.Request.URL.Query()
	if err := checkParameters(values, append(others, "account")...); err != nil {
		return "", err
	}
	named := values.Get("account")
	switch {
	case named == "" || named == x.Account:
		return x.Account, nil
	case x.Account != turn.Operator:
		return "", turn.Refuse(turn.CodeForbidden, "only the operator's token may name another account")
	default:
		return named, turn.CheckAccount(named)
	}
}

func parseQuery(values url.Values) (query turn.Query, err error) {
	known := []string{
		"account", "conversation", "prefix", "state", "class", "since", "until", "priority", "user", "model",
		"cursor", "limit", "forward", "brief", "asking",
	}
	if err := checkParameters(values, known...); err != nil {
		return query, err
	}
	query = turn.Query{
		Account: values.Get("account"), Conversation: values.Get("conversation"), Cursor: values.Get("cursor"),
		State: turn.State(values.Get("state")), Class: turn.Class(values.Get("class")),
		Priority: turn.Priority(values.Get("priority")), User: values.Get("user"), Model: values.Get("model"),
		Prefix: values.Get("prefix"),
	}
	if query.Since, err = parseTime(values, "since"); err != nil {
		return query, err
	}
	if query.Until, err = parseTime(values, "until"); err != nil {
		return query, err
	}
	if query.Limit, err = parseLimit(values); err != nil {
		return query, err
	}
	if query.Asking, err = flag(values, "asking"); err != nil {
		return query, err
	}
	if query.Forward, err = flag(values, "forward"); err == nil {
		query.OmitText, err = flag(values, "brief")
	}
	return query, err
}

// parseTime reads a time, or a date in UTC. It returns the zero time if there is neither.
func parseTime(values url.Values, name string) (time.Time, error) {
	text, layout := values.Get(name), time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	parsed, err := time.Parse(layout, text)
	if err != nil && text != "" {
		return parsed, turn.Refuse(turn.CodeInvalid,
			"%s must be a time like 2030-01-31T09:00:00Z, or a date, not %.40q", name, text)
	}
	return parsed, nil
}

// parseLimit returns the size of a page, or 0 if none is given.
func parseLimit(values url.Values) (int, error) {
	text := values.Get("limit")
	limit, err := strconv.Atoi(text)
	if text != "" && (err != nil || limit < 1 || limit > turn.MaxPageTurns) {
		return 0, turn.Refuse(turn.CodeInvalid, "limit must be between 1 and %d, not %.40q", turn.MaxPageTurns, text)
	}
	return limit, nil
}

// flag reads a boolean parameter. One that is given with no value is true.
func flag(values url.Values, name string) (bool, error) {
	if !values.Has(name) {
		return false, nil
	}
	set, err := strconv.ParseBool(cmp.Or(values.Get(name), "true"))
	if err != nil {
		return false, turn.Refuse(turn.CodeInvalid, "%s must be true or false, not %.40q", name, values.Get(name))
	}
	return set, nil
}
