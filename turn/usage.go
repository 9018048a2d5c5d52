package turn

import "time"

// UsageKey is something by which usage can be grouped.
type UsageKey string

// The keys.
const (
	ByAccount UsageKey = "account"
	ByModel   UsageKey = "model"
	ByUser    UsageKey = "user"
	ByDay     UsageKey = "day"
)

// UsageQuery asks what has been used. The operator sees every account's usage, and any other account its own.
type UsageQuery struct {
	// Since leaves out the days before the one that it falls on, in UTC.
	Since time.Time `json:"since,omitzero"`
	// By lists the keys that tell rows apart. Without any, it is the account and the model.
	By []UsageKey `json:"by,omitempty"`
}

// UsageRow is the usage of one combination of keys. The keys that the query did not name are empty.
type UsageRow struct {
	Account string `json:"account,omitempty"`
	Model   string `json:"model,omitempty"`
	User    string `json:"user,omitempty"`
	// Day is a date in UTC, such as 2027-01-31.
	Day string `json:"day,omitempty"`
	// Turns counts the finished turns, and Failed those among them that failed.
	Turns  int64 `json:"turns"`
	Failed int64 `json:"failed"`
	// Usage counts the tokens of all attempts, also of failed and cancelled ones.
	Usage
}

// UsageReport is the answer to a UsageQuery.
type UsageReport struct {
	Rows []UsageRow `json:"rows"`
}

// UsageOther is the user, or the model, of the row that takes what an account's day has no more rows for.
const UsageOther = "(other)"

// mostTokens bounds each count of one attempt, so that a CLI's wild number cannot make a sum overflow.
const mostTokens = 1 << 40

// Plausible returns one attempt's counts, with each brought into the range that can be true.
func (u Usage) Plausible() Usage {
	bound := func(count int64) int64 { return min(max(count, 0), mostTokens) }
	return Usage{
		Input: bound(u.Input), Output: bound(u.Output), CacheRead: bound(u.CacheRead), CacheWrite: bound(u.CacheWrite),
	}
}

// Plus returns the sum of two counts.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		Input: u.Input + other.Input, Output: u.Output + other.Output,
		CacheRead: u.CacheRead + other.CacheRead, CacheWrite: u.CacheWrite + other.CacheWrite,
	}
}

// Total returns the tokens of all four kinds.
func (u Usage) Total() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// Add adds another row's counts, and leaves the keys as they are.
func (r *UsageRow) Add(other UsageRow) {
	r.Turns += other.Turns
	r.Failed += other.Failed
	r.Usage = r.Plus(other.Usage)
}
