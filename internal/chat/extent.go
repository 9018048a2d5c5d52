package chat

// extent is what decides whether a prelude could hold some messages.
type extent struct {
	Bytes int `json:"bytes"`
	// Attaches says that they have an image or a file.
	Attaches bool `json:"attaches,omitempty"`
}

// plus returns the extent of e's messages and these.
func (e extent) plus(messages ...Message) extent {
	const tagBytes = 40
	for _, next := range messages {
		e.Bytes += tagBytes + next.textBytes()
		e.Attaches = e.Attaches || len(next.Images)+len(next.Files) > 0
	}
	return e
}

// overflowsPrelude leaves half the prelude for its own wording, beyond the tags around each message.
func (r *run) overflowsPrelude(of extent) bool { return of.Bytes > r.service.Limits.PreludeChars/2 }

// pastExtent covers the whole past, including what only the request's Previous knows of it.
func (r *run) pastExtent() (before extent) {
	if r.previous != nil {
		before = RecordOf(r.previous.turn).Extent
	}
	return before.plus(r.dialogue.past...)
}
