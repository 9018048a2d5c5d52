package invite

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go"
)

// The errors of connecting that no further try mends. They have the kinds that the NATS client and crypto/tls would
// give, so that a caller which knows nothing of invitations also gives up.
var (
	ErrWrongCertificate error = &tls.CertificateVerificationError{Err: errors.New(
		"the certificate is not the one that " + Variable + " pins, so this is another server or a new data folder")}
	ErrRevoked = fmt.Errorf("%w: the invitation was revoked, or the server now uses another namespace",
		nats.ErrAuthorization)
)

// handshakeWait is how long reaching the server and starting TLS may take.
const handshakeWait = 5 * time.Second

// URL returns the server's URL, without the login. Connect to it only with Options, which add TLS.
func (j Join) URL() string { return "nats://" + j.Address }

// Options returns the options with which a NATS client uses the invitation.
func (j Join) Options() []nats.Option {
	return []nats.Option{
		nats.UserInfo(j.ID, j.Secret), nats.SkipHostLookup(),
		nats.SetCustomDialer(pinnedDialer{address: j.Address, pin: j.Pin}),
	}
}

// pinnedDialer returns only connections that are encrypted, to the server with the pinned certificate. It starts TLS
// itself, because the NATS client would do so only if the server advertised TLS, which an embedded one does not.
type pinnedDialer struct {
	address string
	pin     Pin
}

func (d pinnedDialer) Dial(network, _ string) (net.Conn, error) {
	plain, err := net.DialTimeout(network, d.address, handshakeWait)
	if err != nil {
		return nil, err
	}
	secured, err := d.secure(plain)
	if err != nil {
		plain.Close()
		return nil, fmt.Errorf("join %s: %w", d.address, err)
	}
	return secured, nil
}

func (d pinnedDialer) secure(plain net.Conn) (net.Conn, error) {
	if err := plain.SetDeadline(time.Now().Add(handshakeWait)); err != nil {
		return nil, err
	}
	greeting, err := readGreeting(plain)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(plain, &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The pin takes the place of the usual check by authority, name and date.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if sha256.Sum256(state.PeerCertificates[0].Raw) != d.pin {
				return ErrWrongCertificate
			}
			return nil
		},
	})
	if err := secured.Handshake(); err != nil {
		return nil, fmt.Errorf("start TLS: %w", err)
	}
	return &joinedConn{Conn: secured, greeting: greeting}, plain.SetDeadline(time.Time{})
}

// readGreeting reads the INFO line with which a NATS server opens a connection. The server then waits for the client.
func readGreeting(conn net.Conn) ([]byte, error) {
	line, err := bufio.NewReader(conn).ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("no NATS server greets there (%w); check the port", err)
	}
	return line, nil
}

// joinedConn gives the NATS client the greeting that came before TLS, and turns a refused login into ErrRevoked.
type joinedConn struct {
	net.Conn
	// greeting is the part that the client has yet to read.
	greeting []byte
	// answered says that the server's answer to the login has been read.
	answered bool
}

func (c *joinedConn) Read(buffer []byte) (int, error) {
	if len(c.greeting) > 0 {
		size := copy(buffer, c.greeting)
		c.greeting = c.greeting[size:]
		return size, nil
	}
	size, err := c.Conn.Read(buffer)
	if !c.answered && bytes.HasPrefix(buffer[:size], []byte("-ERR 'Authorization Violation'")) {
		return 0, ErrRevoked
	}
	c.answered = true
	return size, err
}
