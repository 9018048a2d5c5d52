// Package bench measures what Turnpike adds to a CLI that answers at once.
package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Sample holds the timings of one Load.
type Sample struct {
	Latencies []time.Duration
	Elapsed   time.Duration
}

// Load runs several callers at once. Each repeats the call, at least once, until the time is up or a call fails.
func Load(
	ctx context.Context, callers int, length time.Duration, call func(ctx context.Context, caller int) error,
) (Sample, error) {
	var sample Sample
	var mutex sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for caller := range callers {
		group.Go(func() error {
			for more := true; more; more = time.Since(began) < length {
				called := time.Now()
				if err := call(ctx, caller); err != nil {
					return err
				}
				latency := time.Since(called)
				mutex.Lock()
				sample.Latencies = append(sample.Latencies, latency)
				mutex.Unlock()
			}
			return nil
		})
	}
	err := group.Wait()
	sample.Elapsed = time.Since(began)
	return sample, err
}

// Millis returns a quantile of the latencies, in milliseconds. A share of 0.5 gives the median.
func (s Sample) Millis(share float64) float64 {
	sorted := slices.Sorted(slices.Values(s.Latencies))
	return sorted[min(int(share*float64(len(sorted))), len(sorted)-1)].Seconds() * 1000
}

// Rate returns the calls per second.
func (s Sample) Rate() float64 { return float64(len(s.Latencies)) / s.Elapsed.Seconds() }
