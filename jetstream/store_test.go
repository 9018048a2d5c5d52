package jetstream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/jetstream/embedded"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t testing.TB) *Store {
	access := embedded.Access{Token: "token"}
	server := must(embedded.Start(embedded.Options{Addr: "127.0.0.1:0", StoreDir: t.TempDir(), Access: access}))
	t.Cleanup(server.Close)
	conn := must(Connect(server.URL(), "test", zerolog.Nop(), server.InProcess()...))
	t.Cleanup(conn.Close)
	store := must(New(conn, "test", zerolog.Nop()))
	if err := store.Prepare(t.Context(), Layout{Lease: time.Minute, Retention: time.Hour}); err != nil {
		t.Fatal(err)
	}
	return store
}

func accepted(key string) lanes.Entry {
	id := turn.NewConversationID("a", "c").Turn(key)
	return lanes.Accept(turn.Turn{ID: id}, lanes.Plan{Chain: []string{"p/m"}}, "", "")
}

func TestIndexListsWhatAFilterOverAllRowsWould(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	accounts := []string{"a", "b", "rare"}
	states := []turn.State{turn.Succeeded, turn.Succeeded, turn.Failed, turn.Cancelled}
	var all []lanes.Row
	var checkpoint lanes.Checkpoint
	for number := range 40 {
		var rows []lanes.Row
		for range number%4 + 1 {
			seq := uint64(len(all)+len(rows))*3 + 1
			account := accounts[seq%2]
			if seq%37 == 0 {
				account = "rare"
			}
			id := turn.NewConversationID(account, "c").Turn(fmt.Sprint(seq))
			rows = append(rows, lanes.Row{Seq: seq, ID: id, State: states[seq%7%4]})
		}
		all = append(all, rows...)
		checkpoint.Through = rows[len(rows)-1].Seq + 1
		checkpoint = must(store.Record(ctx, checkpoint, rows))
	}
	if lost := must(store.Record(ctx, lanes.Checkpoint{Page: 1, Through: 999}, nil)); lost != checkpoint {
		t.Fatalf("a stale writer got %+v, want %+v", lost, checkpoint)
	}
	rapid.Check(t, func(t *rapid.T) {
		filter := RowFilter{
			Account: rapid.SampledFrom(append(accounts, "")).Draw(t, "account"),
			State:   rapid.SampledFrom(append(states, "")).Draw(t, "state"),
		}
		at := rapid.Uint64Range(0, checkpoint.Through+2).Draw(t, "at")
		var got []lanes.Row
		for row, err := range store.RowsBefore(ctx, checkpoint, filter, at+1) {
			got = slices.Insert(got, 0, must(row, err))
		}
		for row, err := range store.RowsAfter(ctx, checkpoint, at) {
			got = append(got, must(row, err))
		}
		filteredOut := func(row lanes.Row) bool { return row.Seq <= at && !filter.Matches(row) }
		want := slices.DeleteFunc(slices.Clone(all), filteredOut)
		if !slices.EqualFunc(got, want, func(a, b lanes.Row) bool { return a.Seq == b.Seq }) {
			t.Fatalf("got %d rows, want %d", len(got), len(want))
		}
	})
}

func TestLargePayloadIsStoredOnceAndSweptWhenNothingNamesIt(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	request := turn.Request{Message: strings.Repeat("x", inlineBytes+1)}
	objects := func() uint64 { return must(store.info(ctx, objectArea)).State.Msgs }
	payload := &lanes.Payload{Request: &request}
	for _, key := range []string{"never stored", "stored"} {
		payload.EncodedPayload = nil
		if _, err := store.Append(ctx, accepted(key), payload, 7); !errors.Is(err, lanes.ErrConflict) {
			t.Fatal(err)
		}
	}
	stored := must(store.Append(ctx, accepted("stored"), payload, 0))
	if err := store.SweepObjects(ctx, time.Hour); err != nil || objects() != 2 {
		t.Fatalf("%d young objects: %v", objects(), err)
	}
	if err := store.SweepObjects(ctx, 0); err != nil || objects() != 1 {
		t.Fatalf("%d old objects: %v", objects(), err)
	}
	if must(store.Request(ctx, stored)).Message != request.Message {
		t.Error("the stored turn lost its request")
	}
}

func FuzzEntryIsSoundOrMalformed(f *testing.F) {
	entry := accepted("k")
	store := &Store{namespace: "test"}
	f.Add(string(encode(entry.Header)), "", string(encode(entry))+"\n"+`{"request":{"size":2}}`+"\n{}")
	f.Add(`{"kind":"started","holder":"w","ticket":1}`, "null", string(encode(entry))+"\n"+`{"request":{"size":-2}}`)
	f.Fuzz(func(t *testing.T, entryJSON, stateJSON, body string) {
		header := nats.Header{versionHeader: {"1"}, entryHeader: {entryJSON}, stateHeader: {stateJSON}}
		subject := store.subject(turnArea, string(entry.Turn.ID))
		got, err := store.entry(message{subject: subject, seq: 1, header: header, data: []byte(body)})
		if err == nil && got.Kind == lanes.Accepted && !strings.Contains(strings.ToLower(body), "pieces") {
			_, err = store.Request(t.Context(), got)
		}
		if err != nil && !errors.Is(err, lanes.ErrMalformed) || err == nil && got.Check() != nil {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}
