package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// writeCertificate writes one self-signed certificate that serves as authority, server and client.
func (w *world) writeCertificate() (certificate, key string) {
	private := check.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	signed := check.Value(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	write := func(name, kind string, data []byte) string {
		return check.Write(w.t, w.dir, name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	encodedKey := check.Value(x509.MarshalPKCS8PrivateKey(private))
	return write("cert.pem", "CERTIFICATE", signed), write("key.pem", "PRIVATE KEY", encodedKey)
}

// writeCredentials returns a credentials file, and the server settings that trust it.
func (w *world) writeCredentials() (path, settings string) {
	operator := check.Value(nkeys.CreateOperator())
	system := check.Value(nkeys.CreateAccount())
	account := check.Value(nkeys.CreateAccount())
	user := check.Value(nkeys.CreateUser())
	id := func(pair nkeys.KeyPair) string { return check.Value(pair.PublicKey()) }
	accountClaims := jwt.NewAccountClaims(id(account))
	accountClaims.Limits.JetStreamLimits = jwt.JetStreamLimits{
		MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1, MaxAckPending: -1,
	}
	operatorJWT := check.Value(jwt.NewOperatorClaims(id(operator)).Encode(operator))
	systemJWT := check.Value(jwt.NewAccountClaims(id(system)).Encode(operator))
	accountJWT := check.Value(accountClaims.Encode(operator))
	userJWT := check.Value(jwt.NewUserClaims(id(user)).Encode(account))
	credentials := check.Value(jwt.FormatUserConfig(userJWT, check.Value(user.Seed())))
	const trust = "operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }"
	return check.Write(w.t, w.dir, "user.creds", string(credentials)),
		fmt.Sprintf(trust, operatorJWT, id(system), systemJWT, id(account), accountJWT)
}

func TestCredentialsFileAndMutualTLSInAnotherNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	certificate, key := w.writeCertificate()
	credentials, trust := w.writeCredentials()
	tls := fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 30 }",
		certificate, key)
	node := w.natsNode("nats", freeAddress(), trust+"\n"+tls)
	w.setEnv("TURNPIKE_NATS_URL=tls://"+node.address, "TURNPIKE_NAMESPACE=other", "TURNPIKE_NATS_CA="+certificate,
		"TURNPIKE_NATS_CERT="+certificate, "TURNPIKE_NATS_KEY="+key)
	got := w.run("status")
	if got.code == 0 || !strings.Contains(strings.ToLower(got.stderr), "refused the login") {
		t.Errorf("without credentials: %+v", got)
	}
	w.setEnv("TURNPIKE_NATS_CREDS=" + credentials)
	w.dispatcher()
	w.worker("a")
	got = w.run("agent", "--model", "stub-cli/m", "--message", "hi")
	if strings.TrimSpace(got.stdout) != "echo: hi" {
		t.Errorf("with them: %+v", got)
	}
	env := strings.Join(w.stub.Started("hi", 1).Env, " ")
	if strings.Contains(env, "TURNPIKE_") {
		t.Errorf("the CLI got Turnpike's settings: %s", env)
	}
}
