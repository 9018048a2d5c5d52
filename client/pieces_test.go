package client_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// between returns a client whose calls go to answer, one at a time.
func between(t *testing.T, conn *nats.Conn, answer func(turn.Call, *nats.Msg)) *client.Client {
	_, err := conn.Subscribe("between.api.>", func(call *nats.Msg) {
		answer(turn.Call(call.Subject[strings.LastIndexByte(call.Subject, '.')+1:]), call)
	})
	check.Must(t, err)
	return check.Value(client.New(conn, client.Options{Namespace: "between"}))
}

func TestACallIsRepeatedIfTheServerHasLostAPiece(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	fleet.Dispatcher()
	conn, ctx := fleet.Connect(), check.Context(t)
	lost := map[turn.Call]bool{}
	api := between(t, conn, func(name turn.Call, call *nats.Msg) {
		// The first piece in each direction gets another name, and so is not found.
		if isPiece := name == turn.CallUpload || name == turn.CallDownload; isPiece && !lost[name] {
			lost[name] = true
			call.Data = bytes.Replace(call.Data, []byte(`"transfer":"`), []byte(`"transfer":"lost`), 1)
		}
		reply, err := conn.RequestWithContext(ctx, name.Subject(turn.DefaultNamespace, turn.Operator), call.Data)
		if err == nil {
			_ = call.RespondMsg(&nats.Msg{Header: reply.Header, Data: reply.Data})
		}
	})
	image := testfleet.PNG(2 * turn.PieceBytes)
	for index := 8; index < len(image.Data); index++ {
		image.Data[index] = byte(index % 251)
	}
	accepted, err := api.Submit(ctx, turn.Request{Model: "stub-cli/m", Message: "hi", Images: []turn.Image{image}})
	check.Must(t, err)
	stored, err := api.Request(ctx, accepted.ID)
	check.Must(t, err)
	if !bytes.Equal(stored.Images[0].Data, image.Data) {
		t.Error("the image came back changed")
	}
}

func TestWaitingFetchesNoneOfTheDeltasThatItMissed(t *testing.T) {
	t.Parallel()
	conn := testfleet.New(t, testfleet.Options{}).Connect()
	id := turn.Request{Key: "k"}.ID(turn.Operator)
	done := turn.Event{Cursor: turn.Cursor{Fence: 5, Index: 9}, Type: turn.EventDone}
	api := between(t, conn, func(_ turn.Call, call *nats.Msg) {
		var stored turn.Events
		if target, _ := turn.Decode[turn.Target](call.Data); done.Cursor.Follows(target.Cursor) {
			stored.Events = []turn.Event{{Cursor: done.Cursor, Type: done.Type, Turn: &turn.Turn{Text: "all of it"}}}
		} else {
			for _, live := range []turn.Event{{Cursor: turn.Cursor{Fence: 5, Index: 4}, Type: turn.EventDelta}, done} {
				_ = conn.Publish(id.LiveSubject("between"), check.Value(json.Marshal(live)))
			}
		}
		_ = call.Respond(check.Value(json.Marshal(stored)))
	})
	watcher := check.Value(api.Watch(id, turn.Cursor{}))
	defer watcher.Close()
	finished, err := watcher.Wait(check.Context(t))
	check.Must(t, err)
	check.Equal(t, finished.Text, "all of it")
}
