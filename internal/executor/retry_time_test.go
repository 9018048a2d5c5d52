package executor

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestVendorsResetTimeIsRightWhateverTheHostsClock(t *testing.T) {
	t.Parallel()
	storeNow := time.Date(2030, 1, 1, 0, 0, 0, 123456, time.UTC)
	named := time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC)
	for _, offset := range []time.Duration{-5 * time.Minute, 0, 5 * time.Minute} {
		hostNow := storeNow.Add(offset)
		check.Equal(t, retryTime(hostNow.Add(time.Minute), hostNow, storeNow), storeNow.Add(time.Minute))
		check.Equal(t, retryTime(named, hostNow, storeNow), named)
		check.Equal(t, retryTime(time.Time{}, hostNow, storeNow), time.Time{})
	}
}
