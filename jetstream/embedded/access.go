package embedded

import (
	"errors"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Access says who may connect to the server.
type Access struct {
	// Token is what every client must present, also on loopback.
	Token string
}

func (a Access) apply(options *server.Options) error {
	if a.Token == "" {
		return errors.New("the embedded NATS server needs a token; set TURNPIKE_NATS_TOKEN")
	}
	options.Authorization = a.Token
	return nil
}

// ownLogin is how the clients of this process log in.
func (a Access) ownLogin() nats.Option { return nats.Token(a.Token) }
