package watch

import "github.com/turnpike/turnpike/turn"

// pageBytes bounds the stored events that a watcher holds at once.
const pageBytes = 128 << 10

// Page returns as many of the first events as a watcher should hold at once, and whether they fill a page. A Feed may
// return a full page in place of all the events, and the watcher then asks for more as soon as it has used them up.
func Page(events []turn.Event) (page []turn.Event, full bool) {
	bytes := 0
	for index, event := range events {
		bytes += eventBytes
		// Every fetch repeats the pending approvals. If they filled a page, the watcher would fetch without a pause.
		if event.Approval == nil {
			bytes += event.TextBytes()
		}
		if bytes >= pageBytes {
			return events[:index+1], true
		}
	}
	return events, false
}
