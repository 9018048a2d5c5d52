package settings

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
)

// AddressFile returns the path of the file in which the embedded server's owner writes its nats:// URL.
func (s Settings) AddressFile() string { return filepath.Join(s.DataDir, "nats-address") }

// NATS returns what nats.Connect needs to reach the invitation's server or the external one, or else the data folder's
// embedded one. The embedded server's address is looked up on every dial, so it may start later or move to another
// port. The URL returned for it is only a label.
func (s Settings) NATS() (url string, options []nats.Option, err error) {
	if s.Join != nil {
		return s.Join.URL(), s.Join.Options(), nil
	}
	if s.NATSURL == "" {
		token, err := s.EmbeddedToken()
		dialer := nats.SetCustomDialer(embeddedDialer{settings: s})
		return "nats://embedded", []nats.Option{nats.Token(token), nats.SkipHostLookup(), dialer}, err
	}
	if err := checkURLs(s.NATSURL); err != nil {
		return "", nil, err
	}
	if s.NATSToken != "" {
		options = append(options, nats.Token(s.NATSToken))
	}
	for _, file := range []struct {
		setting, path string
		option        nats.Option
	}{
		{"NATS_CREDS", s.NATSCreds, nats.UserCredentials(s.NATSCreds)},
		{"NATS_CA", s.NATSCA, nats.RootCAs(s.NATSCA)},
		{"NATS_CERT and _KEY", s.NATSCert, nats.ClientCert(s.NATSCert, s.NATSKey)},
	} {
		if file.path == "" {
			continue
		}
		// Applying an option reads its file, so a bad one is reported here, by name.
		if err := file.option(&nats.Options{}); err != nil {
			return "", nil, fmt.Errorf("%w; check %s%s", err, Prefix, file.setting)
		}
		options = append(options, file.option)
	}
	return s.NATSURL, options, nil
}

// checkURLs refuses a malformed URL before nats.Connect sees it, because that one's error would show the password.
func checkURLs(urls string) error {
	for address := range strings.SplitSeq(urls, ",") {
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		if _, err := url.Parse(address); err != nil {
			return errors.New("TURNPIKE_NATS_URL is not a list of URLs; give one such as nats://host:4222")
		}
	}
	return nil
}

// embeddedDialer connects to the address in the data folder's address file, whatever address it is asked for.
type embeddedDialer struct{ settings Settings }

func (d embeddedDialer) Dial(network, _ string) (net.Conn, error) {
	address, err := d.settings.EmbeddedAddress()
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(network, address, nats.DefaultTimeout)
}

// EmbeddedAddress returns the host:port at which this host reaches the data folder's embedded server.
func (s Settings) EmbeddedAddress() (string, error) {
	url, err := os.ReadFile(s.AddressFile())
	if err != nil {
		return "", fmt.Errorf("find the embedded NATS server: %w; "+
			"start `turnpike serve`, or set TURNPIKE_JOIN or TURNPIKE_NATS_URL", err)
	}
	return strings.TrimPrefix(strings.TrimSpace(string(url)), "nats://"), nil
}
