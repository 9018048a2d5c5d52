package executor

import (
	"errors"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// describeFailure turns an attempt's error into what the lanes need in order to decide what follows.
func (a *attempt) describeFailure(err error) lanes.AttemptFailure {
	failed, classified := errors.AsType[*backends.Error](err)
	if !classified {
		failed = backends.Killed(turn.ClassUnknown, "%v", err)
	}
	failure := lanes.AttemptFailure{
		Failure: failed.Failure, Killed: failed.Killed,
		AllToolsReported: failed.AllToolsReported || a.allToolsReported || !a.began,
		TryAgain:         failed.TryAgain, WholeLogin: failed.WholeLogin, Unsafe: failed.Unsafe,
		Session: a.session.binding.Fence, Usage: a.used, Answered: a.answered,
	}
	failure.RetryAt = retryTime(failure.RetryAt, time.Now(), a.claim.Now())
	if isHostFault(err) && !failure.Unsafe {
		failure.HostFault = true
		failure.Message = "the worker's data folder was unusable: " + failure.Message
		return failure
	}
	if failure.Class == turn.ClassRateLimit {
		failure.Model = a.snapshot.modelNames(a.provider, a.entry.Turn.Model)
	}
	switch {
	case failed.SessionLost && a.session.resumes:
		failure.Fresh = turn.ReasonExpired
	case failed.Rejected && a.session.resumes && !a.compact:
		failure.Fresh = turn.ReasonRejected
	case failed.Class == turn.ClassContextOverflow && (a.session.resumes || a.exceedsPrelude):
		failure.Fresh = turn.ReasonOverflow
	}
	return failure
}

// retryTime returns a vendor's reset time by the store's clock, or the zero time if it is not to be believed. A vendor
// names either a time, in whole seconds, or a wait, which the driver has added to the host's clock.
func retryTime(at, hostNow, storeNow time.Time) time.Time {
	if at.Nanosecond() != 0 {
		at = storeNow.Add(at.Sub(hostNow))
	}
	return backends.PlausibleRetry(at, storeNow)
}
