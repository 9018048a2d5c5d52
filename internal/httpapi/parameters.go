package httpapi

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// checkParameters refuses an unknown one, since a misspelt filter or account would reach the wrong turns.
func checkParameters(values url.Values, known ...string) error {
	for name := range values {
		if !slices.Contains(known, name) {
			return turn.Refuse(turn.CodeInvalid, "the parameter %.40q is not one of %v", name, known)
		}
	}
	return nil
}

// subject returns the account that a call is about: the caller's, or the one that the operator names.
// others are the call's other parameters.
func (x *exchange) subject(others ...string) (string, error) {
	values := x.request.URL.Query()
	if err := checkParameters(values, append(others, "account")...); err != nil {
		return "", err
	}
	switch named := values.Get("account"); {
	case named == "" || named == x.account:
		return x.account, nil
	case x.account != turn.Operator:
		return "", turn.Refuse(turn.CodeForbidden, "only the operator's token may name another account")
	default:
		return named, turn.CheckAccount(named)
	}
}

func parseQuery(values url.Values) (query turn.Query, err error) {
	if err := checkParameters(values, "account", "conversation", "cursor", "state", "class", "since", "limit", "forward", "brief"); err != nil {
		return query, err
	}
	query = turn.Query{
		Account: values.Get("account"), Conversation: values.Get("conversation"), Cursor: values.Get("cursor"),
		State: turn.State(values.Get("state")), Class: turn.Class(values.Get("class")),
	}
	if text := values.Get("since"); text != "" {
		if query.Since, err = time.Parse(time.RFC3339, text); err != nil {
			return query, turn.Refuse(turn.CodeInvalid, "since must be a time like 2030-01-31T09:00:00Z, not %.40q", text)
		}
	}
	if text := values.Get("limit"); text != "" {
		if query.Limit, err = strconv.Atoi(text); err != nil || query.Limit < 1 || query.Limit > turn.MaxPageTurns {
			return query, turn.Refuse(turn.CodeInvalid, "limit must be between 1 and %d, not %.40q", turn.MaxPageTurns, text)
		}
	}
	if query.Forward, err = flag(values, "forward"); err == nil {
		query.Brief, err = flag(values, "brief")
	}
	return query, err
}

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
