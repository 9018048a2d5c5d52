package jetstream

import (
	"testing"

	"github.com/turnpike/turnpike/internal/retry"
)

func TestARecordThatIsTooLargeIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	err := store.SetHint(t.Context(), "a", "large", make([]byte, store.conn.MaxPayload()+1))
	if !retry.IsPermanent(err) {
		t.Errorf("got %v", err)
	}
}
