package main

import (
	"runtime"

	"github.com/turnpike/turnpike/internal/version"
)

type versionCommand struct{}

func (versionCommand) Run(in *invocation) error {
	build := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if in.JSON {
		in.printJSON(build)
	} else {
		in.printf("turnpike %s (%s, %s)", build.Version, build.Go, build.Platform)
	}
	return nil
}
