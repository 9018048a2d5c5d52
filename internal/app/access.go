package app

import "github.com/turnpike/turnpike/jetstream/embedded"

// access returns who may connect to this process's embedded server.
func (n *node) access() (embedded.Access, error) {
	token, err := n.settings.EmbeddedToken()
	return embedded.Access{Token: token, Invitations: n.settings.Invitations(), Namespace: n.settings.Namespace}, err
}
