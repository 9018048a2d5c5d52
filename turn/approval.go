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
	// Tool is the tool's name, and Input what it was asked to do. Input is whole while the approval is pending, and may
	// lose its middle later.
	Tool  string        `json:"tool"`
	Input string        `json:"input"`
	State ApprovalState `json:"state"`
	// By is the account that answered. Reason is what it gave as its reason, or why the approval expired.
	By        string    `json:"by,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	AskedAt   time.Time `json:"askedAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// WaitingForApproval is the Turn.Waiting of a turn that has a pending approval.
const WaitingForApproval = "waiting for an approval"

// MaxReasonBytes is the longest Decision.Reason.
const MaxReasonBytes = 1000

// Decision answers a pending Approval.
type Decision struct {
	// ID names the turn, and Approval the question.
	ID       ID     `json:"id"`
	Approval string `json:"approval"`
	// Allow is required, so that a call which forgets it decides nothing.
	Allow *bool `json:"allow"`
	// Reason is recorded, and that of a denial is told to the model.
	Reason string `json:"reason,omitempty"`
}

// Check refuses a decision that is incomplete or too large.
func (d Decision) Check() error {
	switch {
	case d.Approval == "":
		return Refuse(CodeInvalid, "name the approval; its id is in the turn's approvals")
	case d.Allow == nil:
		return Refuse(CodeInvalid, "allow is missing; give true or false")
	case len(d.Reason) > MaxReasonBytes:
		return Refuse(CodeTooLarge, "the reason has %d bytes; shorten it to %d", len(d.Reason), MaxReasonBytes)
	default:
		return nil
	}
}

// State returns the state that a checked decision gives its approval.
func (d Decision) State() ApprovalState {
	if *d.Allow {
		return ApprovalAllowed
	}
	return ApprovalDenied
}

// Approval returns the turn's approval with this id.
func (t Turn) Approval(id string) (_ Approval, found bool) {
	for _, approval := range t.Approvals {
		if approval.ID == id {
			return approval, true
		}
	}
	return Approval{}, false
}

// PendingApprovals returns the turn's questions that wait for an answer, oldest first.
func (t Turn) PendingApprovals() (pending []Approval) {
	for _, approval := range t.Approvals {
		if approval.State == ApprovalPending {
			pending = append(pending, approval)
		}
	}
	return pending
}
