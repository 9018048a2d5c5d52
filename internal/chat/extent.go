package chat

// extent is what decides whether a worker could give a model some messages again, without a session that has them.
type extent struct {
	// Bytes counts their text and their files.
	Bytes int `json:"bytes"`
	// HasImages keeps the stored name under which earlier releases noted both images and files.
	HasImages bool `json:"attaches,omitempty"`
	HasFiles  bool `json:"files,omitempty"`
}

// plus returns the extent of e's messages and these.
func (e extent) plus(messages ...Message) extent {
	const tagBytes = 40
	for _, next := range messages {
		e.Bytes += tagBytes + next.textBytes()
		for _, file := range next.Files {
			e.Bytes += len(file.Data)
		}
		e.HasImages = e.HasImages || len(next.Images) > 0
		e.HasFiles = e.HasFiles || len(next.Files) > 0
	}
	return e
}

// overflows leaves half of a limit for the worker's own wording, beyond the tags around each message.
func (e extent) overflows(limit int) bool { return e.Bytes > limit/2 }

// fitsPrelude reports whether a prelude, which is only text, would hold the whole past.
func (r *run) fitsPrelude() bool {
	past := r.pastExtent()
	return !past.HasImages && !past.HasFiles && !past.overflows(r.service.Limits.PreludeChars)
}

// fitsHistory reports whether the request's model is an API provider's, and would be sent the whole past. The worker
// sends such a model every earlier message and file with each turn, but no earlier image.
func (r *run) fitsHistory() bool {
	past := r.pastExtent()
	return !past.HasImages && !past.overflows(r.service.Limits.HistoryBytes) &&
		r.service.Dispatcher.TakesHistory(r.request.Account, r.base)
}

// pastExtent covers the whole past, including what only the request's Previous knows of it.
func (r *run) pastExtent() (before extent) {
	if r.previous != nil {
		before = RecordOf(r.previous.turn).Extent
	}
	return before.plus(r.dialogue.past...)
}
