package invite

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"time"

	"github.com/turnpike/turnpike/internal/datadir"
)

// Certificate returns the server's certificate with its key, which are generated on first use.
func (b Book) Certificate() (*tls.Certificate, error) {
	path := filepath.Join(string(b.Folder), "nats-certificate.pem")
	content, err := datadir.ReadOrCreate(path, generateCertificate)
	if err != nil {
		return nil, datadir.UsageError(err)
	}
	certificate, err := tls.X509KeyPair(content, content)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; delete it, and invite every worker again", path, err)
	}
	return &certificate, nil
}

// generateCertificate returns a self-signed certificate and its key as PEM. Workers recognize it by its hash, so it
// needs no host name, and it does not expire.
func generateCertificate() ([]byte, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "turnpike"},
		NotBefore: time.Now(), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), nil
}
