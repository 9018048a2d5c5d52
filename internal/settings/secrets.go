package settings

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// CredentialFiles returns the files that the settings name and that hold a secret.
func (s Settings) CredentialFiles() []string {
	return slices.DeleteFunc([]string{s.NATSCreds, s.NATSKey}, func(path string) bool { return path == "" })
}

// Secrets returns the tokens and keys that the settings hold or lead to. Some may be empty.
func (s Settings) Secrets() []string {
	secrets := []string{s.NATSToken, s.HTTPToken}
	if s.Join != nil {
		secrets = append(secrets, s.Join.Secret, s.Join.Encode())
	}
	for address := range strings.SplitSeq(s.NATSURL, ",") {
		if parsed, err := url.Parse(strings.TrimSpace(address)); err == nil && parsed.User != nil {
			secret, hasPassword := parsed.User.Password()
			if !hasPassword {
				secret = parsed.User.Username() // NATS takes a name alone as a token.
			}
			secrets = append(secrets, secret)
		}
	}
	tokenFiles := []string{filepath.Join(s.DataDir, natsTokenFile), filepath.Join(s.DataDir, httpTokenFile)}
	for _, path := range append(tokenFiles, s.CredentialFiles()...) {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		content, _ := os.ReadFile(path) // What this process cannot read, its tools cannot either.
		for line := range strings.Lines(string(content)) {
			// Keys stand between lines of dashes and words.
			if line = strings.TrimSpace(line); !strings.Contains(line, " ") {
				secrets = append(secrets, line)
			}
		}
	}
	return secrets
}
