package natsapi_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

// call makes a call as a plain NATS client does, and returns the refusal's code, or "" if there is none.
func call(t *testing.T, conn *nats.Conn, account string, name turn.Call, body string) turn.Code {
	t.Helper()
	reply, err := conn.RequestWithContext(check.Context(t), name.Subject(turn.DefaultNamespace, account), []byte(body))
	check.Must(t, err)
	status := reply.Header.Get(micro.ErrorCodeHeader)
	if status == "" {
		return ""
	}
	var refused turn.Refused
	check.Must(t, json.Unmarshal(reply.Data, &refused))
	check.Equal(t, status, strconv.Itoa(refused.Refusal.Code.Status()))
	return refused.Refusal.Code
}

func TestARefusalHasItsStatusAndCode(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	fleet.Dispatcher()
	conn := fleet.Connect()
	for _, test := range []struct {
		account string
		name    turn.Call
		body    string
		want    turn.Code
	}{
		{turn.Operator, turn.CallStatus, "", ""},
		{"other", turn.CallStatus, "", turn.CodeForbidden},
		{"Upper", turn.CallModels, "", turn.CodeInvalid},
		{turn.Operator, turn.CallSubmit, `{"mesage": "misspelt"}`, turn.CodeInvalid},
		{turn.Operator, turn.CallUpload, `{"transfer": "t", "index": 0}`, turn.CodeInvalid},
		{turn.Operator, turn.CallUpload, `{"transfer": "t", "index": 99999, "data": "e30="}`, turn.CodeTooLarge},
		{turn.Operator, turn.CallUpload, `{"transfer": "t", "index": 0, "data": "e30="}`, ""},
		{turn.Operator, turn.CallList, `{"transfer": "t", "chunks": 1}`, ""},
		{turn.Operator, turn.CallList, `{"transfer": "t", "chunks": 2}`, turn.CodeNotFound},
		{"other", turn.CallDownload, `{"transfer": "t", "index": 0}`, turn.CodeNotFound},
	} {
		got := call(t, conn, test.account, test.name, test.body)
		if got != test.want {
			t.Errorf("%+v got %q", test, got)
		}
	}
}

func TestPiecesThatAddUpToTooMuchAreRefused(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	// This leaves a request a little more than two full pieces.
	fleet.Dispatcher(func(s *settings.Settings) {
		s.Limits.MessageBytes, s.Limits.SystemBytes, s.Limits.HistoryBytes, s.Limits.ImageBytes = 10, 10, 10, 10
		s.Limits.FileBytes, s.Limits.ToolBytes, s.Limits.ResultBytes, s.Limits.SchemaBytes = 10, 10, 10, 10
	})
	conn := fleet.Connect()
	for index := range 3 {
		piece, err := json.Marshal(turn.Piece{Name: "t", Index: index, Data: make([]byte, turn.PieceBytes)})
		check.Must(t, err)
		check.Equal(t, call(t, conn, turn.Operator, turn.CallUpload, string(piece)), "")
	}
	check.Equal(t, call(t, conn, turn.Operator, turn.CallSubmit, `{"transfer": "t", "chunks": 3}`), turn.CodeTooLarge)
}

func TestACallThatNamesAnotherAccountsInboxIsIgnored(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	fleet.Dispatcher()
	subject := turn.CallModels.Subject(turn.DefaultNamespace, "one")
	check.Must(t, fleet.Connect().PublishRequest(subject, turn.InboxPrefix("two")+".reply", nil))
	check.Eventually(t, "the call to be ignored", func() bool {
		return strings.Contains(fleet.Log.Tail(5000), "not the caller's inbox")
	})
	own := fleet.Connect(nats.CustomInboxPrefix(turn.InboxPrefix("one")))
	check.Equal(t, call(t, own, "one", turn.CallModels, ""), "")
}
