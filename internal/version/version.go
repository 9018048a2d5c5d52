// Package version tells which version of Turnpike a program was built from.
package version

import "runtime/debug"

// version is set by the linker in a release.
var version string

// String returns the release's version, or else the one that Go recorded at build time, or else "devel".
func String() string {
	if version != "" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
