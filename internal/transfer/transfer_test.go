package transfer_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/internal/transfer"
	"github.com/turnpike/turnpike/turn"
)

func TestPiecesThatOvertakeEachOtherAreJoinedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range []int{0, 1, turn.PieceBytes, turn.PieceBytes + 1, 7*turn.PieceBytes - 1} {
			body := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			pieces := make([][]byte, transfer.Count(size))
			travel := func(index int) { time.Sleep(time.Duration(len(pieces)-index) * time.Millisecond) }
			splitErr := transfer.Split(bytes.NewReader(body), size, func(index int, data []byte) error {
				travel(index)
				pieces[index] = bytes.Clone(data)
				return nil
			})
			var joined bytes.Buffer
			joinErr := transfer.Join(&joined, len(pieces), size, func(index int) ([]byte, error) {
				travel(index)
				return pieces[index], nil
			})
			if splitErr != nil || joinErr != nil || !bytes.Equal(joined.Bytes(), body) {
				t.Errorf("%d bytes became %d others: %v, %v", size, joined.Len(), splitErr, joinErr)
			}
		}
	})
}

func TestPiecesTravelTogetherOnlyOnAQuickLink(t *testing.T) {
	for roundTrip, wantTrips := range map[time.Duration]time.Duration{time.Millisecond: 3, time.Second: 9} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := transfer.Join(&bytes.Buffer{}, 9, 9, func(int) ([]byte, error) {
				time.Sleep(roundTrip)
				return []byte("x"), nil
			})
			if trips := time.Since(began) / roundTrip; err != nil || trips != wantTrips {
				t.Errorf("9 pieces took %d round trips of %v, want %d: %v", trips, roundTrip, wantTrips, err)
			}
		})
	}
}

func TestAFalseNumberOfPiecesCostsLittle(t *testing.T) {
	var joined bytes.Buffer
	var calls atomic.Int64
	missing := errors.New("missing")
	err := transfer.Join(&joined, math.MaxInt, 1000, func(index int) ([]byte, error) {
		calls.Add(1)
		if index > 0 {
			return nil, missing
		}
		return []byte("first"), nil
	})
	if !errors.Is(err, missing) || calls.Load() > 5 || joined.Cap() > 2000 {
		t.Errorf("got %v after %d calls, with %d bytes allocated", err, calls.Load(), joined.Cap())
	}
}

func TestABodyThatEndsEarlyIsAnError(t *testing.T) {
	err := transfer.Split(bytes.NewReader([]byte("short")), 6, func(int, []byte) error { return nil })
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
