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
