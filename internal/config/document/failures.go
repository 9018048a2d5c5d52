package document

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// mostErrorsShown keeps the report of a file that is no config at all to a screen or two.
const mostErrorsShown = 50

type failure struct {
	at  *Node
	err error
}

// Failf records an error at n. It leaves out one that only follows from another: a second error of the same value, or
// one about something that is missing from a value which is itself wrong.
func (d *Decoder) Failf(n *Node, format string, args ...any) { d.fail(n, n.Errorf(format, args...)) }

func (d *Decoder) fail(n *Node, err error) {
	for at := n; ; at = at.parent {
		if d.failedKeys[at.Key()] {
			return
		}
		if at.Present() || at.parent == nil {
			break
		}
	}
	if d.failedKeys == nil {
		d.failedKeys = map[string]bool{}
	}
	d.failedKeys[n.Key()] = true
	d.failures = append(d.failures, failure{at: n, err: err})
}

// Adopt takes over the errors of another decoder.
func (d *Decoder) Adopt(other *Decoder) {
	for _, failed := range other.failures {
		d.fail(failed.at, failed.err)
	}
}

// Err returns the errors, one on each line and in the file's order, or nil if there are none.
func (d *Decoder) Err() error {
	slices.SortStableFunc(d.failures, func(a, b failure) int {
		return cmp.Or(cmp.Compare(a.at.File, b.at.File), a.at.Line-b.at.Line)
	})
	var errs []error
	for _, failed := range d.failures[:min(len(d.failures), mostErrorsShown)] {
		errs = append(errs, failed.err)
	}
	if more := len(d.failures) - len(errs); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more errors", more))
	}
	return errors.Join(errs...)
}

// OnlyLacksSecrets reports whether there are errors, and each is of a variable or a secret that this process cannot
// read.
func (d *Decoder) OnlyLacksSecrets() bool {
	return len(d.failures) > 0 && !slices.ContainsFunc(d.failures, func(failed failure) bool {
		return !errors.Is(failed.err, errUnset) && !errors.Is(failed.err, errUnreadable)
	})
}
