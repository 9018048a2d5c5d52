package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

func value[T any](got T, err error) T {
	if err != nil {
		panic(err)
	}
	return got
}

// writeCertificate writes one self-signed certificate that serves as authority, server and client.
func (w *world) writeCertificate() (certificate, key string) {
	private := value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, key = w.path("cert.pem"), w.path("key.pem")
	signed := value(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	must(w.t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	must(w.t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: value(x509.MarshalPKCS8PrivateKey(private))}), 0o600))
	return certificate, key
}

// writeCredentials returns a credentials file, and the server settings that trust it.
func (w *world) writeCredentials() (path, settings string) {
	operator, system, account, user := value(nkeys.CreateOperator()), value(nkeys.CreateAccount()), value(nkeys.CreateAccount()), value(nkeys.CreateUser())
	id := func(pair nkeys.KeyPair) string { return value(pair.PublicKey()) }
	accountClaims := jwt.NewAccountClaims(id(account))
	accountClaims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1, MaxAckPending: -1}
	path = w.path("user.creds")
	must(w.t, os.WriteFile(path, value(jwt.FormatUserConfig(value(jwt.NewUserClaims(id(user)).Encode(account)), value(user.Seed()))), 0o600))
	return path, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		value(jwt.NewOperatorClaims(id(operator)).Encode(operator)), id(system), value(jwt.NewAccountClaims(id(system)).Encode(operator)),
		id(account), value(accountClaims.Encode(operator)))
}

func TestCredentialsFileAndMutualTLSInAnotherNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	certificate, key := w.writeCertificate()
	credentials, trust := w.writeCredentials()
	node := w.natsNode("nats", freeAddress(), fmt.Sprintf("%s\ntls { cert_file: %q, key_file: %q, ca_file: %[2]q, verify: true, timeout: 30 }", trust, certificate, key))
	w.setEnv("TURNPIKE_NATS_URL=tls://"+node.address, "TURNPIKE_NAMESPACE=other", "TURNPIKE_NATS_CA="+certificate, "TURNPIKE_NATS_CERT="+certificate, "TURNPIKE_NATS_KEY="+key)
	if got := w.run("status"); got.code == 0 || !strings.Contains(strings.ToLower(got.stderr), "refused the login") {
		t.Errorf("without credentials: %+v", got)
	}
	w.setEnv("TURNPIKE_NATS_CREDS=" + credentials)
	w.dispatcher()
	w.worker("a")
	if got := w.run("agent", "--model", "stub-cli/m", "--message", "hi"); strings.TrimSpace(got.stdout) != "echo: hi" {
		t.Errorf("with them: %+v", got)
	}
	if env := strings.Join(w.started("hi", 1).Env, " "); strings.Contains(env, "TURNPIKE_") {
		t.Errorf("the CLI got Turnpike's settings: %s", env)
	}
}
