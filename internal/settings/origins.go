package settings

import (
	"fmt"
	"regexp"
	"strings"
)

// originPattern takes any scheme, since the pages of extensions and desktop apps have their own.
var originPattern = regexp.MustCompile(`^([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?/?$`)

// readOrigins puts each origin in the form that a browser sends, and refuses one that no browser would.
func (s *Settings) readOrigins() error {
	s.HTTPOrigins = strings.Fields(strings.ToLower(strings.Join(s.HTTPOrigins, " ")))
	for index, origin := range s.HTTPOrigins {
		if origin == "*" {
			continue
		}
		parts := originPattern.FindStringSubmatch(origin)
		if parts == nil {
			return fmt.Errorf("TURNPIKE_HTTP_ORIGINS has %q; give origins such as https://chat.example.com or "+
				"http://localhost:3000, with no path and with commas between them, or * for all", origin)
		}
		scheme, host, port := parts[1], parts[2], parts[3]
		if scheme+port == "http:80" || scheme+port == "https:443" {
			port = ""
		}
		s.HTTPOrigins[index] = scheme + "://" + host + port
	}
	return nil
}
