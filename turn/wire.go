package turn

import "encoding/json"

// DefaultNamespace is the first token of every subject unless TURNPIKE_NAMESPACE says otherwise.
const DefaultNamespace = "turnpike"

// Call is the last token of an API subject.
type Call string

// The calls of the NATS API.
const (
	CallSubmit   Call = "submit"
	CallGet      Call = "get"
	CallList     Call = "list"
	CallEvents   Call = "events"
	CallCancel   Call = "cancel"
	CallReplay   Call = "replay"
	CallReset    Call = "reset"
	CallForget   Call = "forget"
	CallModels   Call = "models"
	CallStatus   Call = "status"
	CallPause    Call = "pause"
	CallResume   Call = "resume"
	CallUpload   Call = "upload"
	CallDownload Call = "download"

	CallRequest       Call = "request"
	CallConversations Call = "conversations"
	CallUsage         Call = "usage"
	CallCancelQueued  Call = "cancelQueued"
	CallActivity      Call = "activity"
	CallEndCooldowns  Call = "endCooldowns"
	CallDecide        Call = "decide"
	CallSearch        Call = "search"
)

// Subject returns where an account makes the call.
func (c Call) Subject(namespace, account string) string {
	return namespace + ".api." + account + "." + string(c)
}

// LiveSubject returns where the turn's events are published as they happen.
func (id ID) LiveSubject(namespace string) string { return namespace + ".live." + string(id) }

// InboxPrefix returns the prefix of an account's reply subjects. A call of another account may not ask for its reply
// there.
func InboxPrefix(account string) string { return "_INBOX_" + account }

// Target is the body of the calls that name a turn, a conversation or a provider.
type Target struct {
	ID           ID     `json:"id,omitempty"`
	Cursor       Cursor `json:"cursor,omitzero"`
	Conversation string `json:"conversation,omitempty"`
	// Key makes a reset or a forget safe to repeat.
	Key      string `json:"key,omitempty"`
	Provider string `json:"provider,omitempty"`
}

// Events is the reply to CallEvents.
type Events struct {
	Events []Event `json:"events"`
}

// Refused is the body of a reply that has the Nats-Service-Error-Code header.
type Refused struct {
	Refusal *Refusal `json:"refusal"`
}

// PieceBytes is the most data in one piece of a Transfer, and the largest body that needs no Transfer.
const PieceBytes = 512 << 10

// Transfer is sent in place of a request or reply body that is too large for one NATS message. The body itself travels
// in pieces, through CallUpload or CallDownload.
type Transfer struct {
	Name   string `json:"transfer"`
	Pieces int    `json:"chunks"`
}

// Piece is one piece of a Transfer, counted from 0. Data is base64 in JSON.
type Piece struct {
	Name  string `json:"transfer"`
	Index int    `json:"index"`
	Data  []byte `json:"data,omitempty"`
}

// ParseTransfer reports whether a body is a Transfer, and returns it if so.
func ParseTransfer(body []byte) (Transfer, bool) {
	const longestTransfer = 400
	var transfer Transfer
	if len(body) > longestTransfer {
		return transfer, false
	}
	err := json.Unmarshal(body, &transfer)
	return transfer, err == nil && transfer.Pieces > 0
}
