package clihome

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// Identified returns the login of the account that the parts identify. It keeps only their hash.
func Identified(source string, parts ...string) backends.Login {
	return backends.Login{Identity: turn.Hash(strings.Join(parts, "\x00")), Source: source}
}

// Keyed returns the login of a static key.
func Keyed(source, key string) backends.Login {
	login := Identified(source, "key", key)
	login.Secret = backends.Secret(key)
	return login
}

// Claims is what an OAuth token says about its account. It stays the same when the token is rotated.
type Claims struct {
	Subject string `json:"sub"`
	OpenAI  struct {
		Account string `json:"chatgpt_account_id"`
	} `json:"https://api.openai.com/auth"`
}

// ReadClaims decodes a JWT without verifying it. Any other text has no claims.
func ReadClaims(token string) Claims {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return Claims{}
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil {
		return Claims{}
	}
	var claims Claims
	if err := json.Unmarshal(payload, &claims); err != nil {
		return Claims{}
	}
	return claims
}

// dotEnvLine captures a name, and then a value in double quotes, in single quotes or bare.
var dotEnvLine = lazyregexp.New(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*` +
	`(?:"([^"\n\x00]*)"|'([^'\n\x00]*)'|([^#\n\x00]*))`)

// DotEnv returns the NAME=value pairs of a .env file that env does not set already. No value spans lines.
func DotEnv(data []byte, env []string) (pairs []string) {
	for _, match := range dotEnvLine().FindAllStringSubmatch(string(data), -1) {
		if backends.Getenv(env, match[1]) == "" {
			pairs = append(pairs, match[1]+"="+match[2]+match[3]+strings.TrimSpace(match[4]))
		}
	}
	return pairs
}
