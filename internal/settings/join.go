package settings

import (
	"fmt"
	"os"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/invite"
)

// Invitations returns the invitations to the data folder's embedded server.
func (s Settings) Invitations() invite.Book {
	return invite.Book{Folder: datadir.Folder(s.DataDir), Namespace: s.Namespace}
}

// readJoin takes the server and the namespace from TURNPIKE_JOIN, if it is set.
func (s *Settings) readJoin() error {
	value := os.Getenv(invite.Variable)
	if value == "" {
		return nil
	}
	join, err := invite.Parse(value)
	if err != nil {
		return err
	}
	for _, name := range []string{"NATS_URL", "NATS_TOKEN", "NATS_CREDS", "NATS_CA", "NATS_CERT", "NATS_KEY"} {
		if os.Getenv(Prefix+name) != "" {
			return fmt.Errorf("%s and %s%s both say how to reach NATS; unset one", invite.Variable, Prefix, name)
		}
	}
	if os.Getenv(Prefix+"NAMESPACE") != "" && s.Namespace != join.Namespace {
		return fmt.Errorf("%s is for the namespace %q, but TURNPIKE_NAMESPACE is %q; unset TURNPIKE_NAMESPACE",
			invite.Variable, join.Namespace, s.Namespace)
	}
	s.Join, s.NATSURL, s.Namespace = &join, join.URL(), join.Namespace
	return nil
}
