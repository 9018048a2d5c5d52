// Package turn is Turnpike's vocabulary: requests, turns, events and failures, as they travel on the wire.
package turn
