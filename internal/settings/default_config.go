package settings

import (
	"os"
	"path/filepath"
)

// DefaultConfig returns where the config file is looked for without TURNPIKE_CONFIG, or "" if there is no such place.
func DefaultConfig() string {
	folder, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "turnpike", "config.json5")
}
