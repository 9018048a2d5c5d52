package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
)

// Fingerprint returns a hash of the settings that a provider is run with. It covers secrets, so it must not leave the
// process.
func (c *Config) Fingerprint(provider string) string {
	hash := sha256.New()
	settings := c.Providers[provider].Config
	// The lane's width is nothing to a driver or its processes.
	settings.Serialize, settings.MaxConcurrent = nil, 0
	_ = json.NewEncoder(hash).Encode(settings) //nolint:errchkjson // What was decoded from JSON encodes.
	var decoder document.Decoder
	for _, api := range decoder.Members(c.root.Get("models", "providers")) {
		if strings.EqualFold(api.Name, provider) {
			api.WriteValue(hash)
		}
	}
	if driver := c.Providers[provider].Driver; driver != nil && driver.Traits().TakesHistory {
		c.root.Get("env").WriteValue(hash) // An API provider's key may come from here.
	}
	return hex.EncodeToString(hash.Sum(nil))
}
