package turn

import "crypto/rand"

// WithKey returns the request with a random key, unless it has one. The key fixes the turn's id, so a request needs
// one before it can be sent twice, or watched before it is stored.
func (r Request) WithKey() Request {
	if r.Key == "" {
		r.Key = rand.Text()
	}
	return r
}
