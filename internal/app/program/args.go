// Package program holds what every main shares: reading the command line, and exit codes. It links no server.
package program

import (
	"os"

	"github.com/alecthomas/kong"

	"github.com/turnpike/turnpike/internal/version"
)

// ParseArgs reads the command line into grammar. It exits after --help, after a kong.VersionFlag, and on bad usage.
func ParseArgs(grammar any, name, description string, options ...kong.Option) *kong.Context {
	parser := kong.Must(grammar, append(options, kong.Name(name), kong.Description(description),
		kong.Vars{"version": name + " " + version.String()}, kong.ConfigureHelp(kong.HelpOptions{Compact: true}))...)
	parsed, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.Errorf("%v; see `%s --help`", err, name)
		os.Exit(ExitUsage)
	}
	return parsed
}

// ParseServiceArgs is ParseArgs for a program whose settings all come from the environment.
func ParseServiceArgs(name, description string) {
	var flags struct {
		Version kong.VersionFlag `help:"Print the version."`
	}
	ParseArgs(&flags, name, description+
		"\n\nSettings come from TURNPIKE_* variables, and what to run from the config file.")
}
