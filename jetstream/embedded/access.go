package embedded

import (
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// revocationCheck is how often a connected worker's invitation is looked up again.
	revocationCheck = 250 * time.Millisecond
	// handshakeWait is how long a client may take to start TLS.
	handshakeWait = 5 * time.Second
)

// Access says who may connect to the server.
type Access struct {
	// Token gives a client every right. It is needed on loopback too.
	Token string
	// Invitations, unless nil, admit workers over TLS, with only a worker's rights in Namespace.
	Invitations Invitations
	Namespace   string
}

// Invitations are the logins of workers on other hosts. They may change while the server runs.
type Invitations interface {
	// Certificate returns what the server presents to a client that starts TLS.
	Certificate() (*tls.Certificate, error)
	// Admits reports whether a NATS user name and password are an invitation's id and secret.
	Admits(id, secret string) bool
	// IsRevoked reports whether the workers that an invitation admitted must be cut off.
	IsRevoked(id string) bool
}

func (a Access) apply(options *server.Options) error {
	if a.Token == "" {
		return errors.New("the embedded NATS server needs a token; set TURNPIKE_NATS_TOKEN")
	}
	options.CustomClientAuthentication = authenticator{access: a}
	return nil
}

// acceptTLS lets a client start TLS on the port that also takes plain connections. Call it between creating the
// server and starting it. A server that is created with TLS advertises it, and the NATS client for Node then insists on
// TLS and refuses the generated certificate.
func (a Access) acceptTLS(options *server.Options) {
	if a.Invitations == nil {
		return
	}
	options.AllowNonTLS = true
	options.TLSTimeout = handshakeWait.Seconds()
	options.TLSConfig = &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.Invitations.Certificate() },
	}
}

// ownLogin is how the clients of this process log in.
func (a Access) ownLogin() nats.Option { return nats.Token(a.Token) }

// authenticator decides each login for the server.
type authenticator struct{ access Access }

func (a authenticator) Check(client server.ClientAuthentication) bool {
	login := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(login.Token), []byte(a.access.Token)) == 1 {
		return true
	}
	invitations := a.access.Invitations
	encrypted := client.GetTLSConnectionState() != nil
	if invitations == nil || !encrypted || !invitations.Admits(login.Username, login.Password) {
		return false
	}
	client.RegisterUser(&server.User{Permissions: workerRights(a.access.Namespace)})
	a.cutOffOnceRevoked(client, login.Username)
	return true
}

// cutOffOnceRevoked keeps checking a client's invitation, for as long as the client is connected.
func (a authenticator) cutOffOnceRevoked(client server.ClientAuthentication, id string) {
	time.AfterFunc(revocationCheck, func() {
		switch {
		case client.RemoteAddress() == nil: // The connection is closed.
		case a.access.Invitations.IsRevoked(id):
			// The server closes a connection whose deadline has passed. A user without permissions would have them all.
			client.RegisterUser(&server.User{
				Permissions: workerRights(a.access.Namespace), ConnectionDeadline: time.Now(),
			})
		default:
			a.cutOffOnceRevoked(client, id)
		}
	})
}
