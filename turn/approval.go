package turn

import "time"

// ApprovalState is what has become of an Approval.
type ApprovalState string

// An approval is pending until it reaches one of the other states, which are final.
const (
	ApprovalPending ApprovalState = "pending"
	ApprovalAllowed ApprovalState = "allowed"
	ApprovalDenied  ApprovalState = "denied"
	// ApprovalExpired says that nobody answered in time, or that the attempt ended first. The call did not run.
	ApprovalExpired ApprovalState = "expired"
)

// Approval is the question whether one tool call may run, and its answer.
type Approval struct {
	ID string `json:"id"`
	// Tool is the tool's name, and Input what it was asked to do.
	Tool  string        `json:"tool"`
	Input string        `json:"input"`
	State ApprovalState `json:"state"`
	// By is the account that answered, and Reason what it gave as its reason.
	By        string    `json:"by,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	AskedAt   time.Time `json:"askedAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}
