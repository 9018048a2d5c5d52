package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestCompletionOffersCommandsFlagsAndTheirValues(t *testing.T) {
	t.Parallel()
	root := kong.Must(&grammar{}).Model.Node
	for typed, want := range map[string]string{
		"--account x ag": "agent", "agent -c --fo": "--fork", "agent --thinking=m": "--thinking=minimal",
		"usage --by ": "account", "restore ": anyFile.word, "agent -- --f": "",
	} {
		first := append(complete(root, strings.Split(typed, " ")), choice{})[0]
		if first.word != want {
			t.Errorf("%q is first completed by %q, want %q", typed, first.word, want)
		}
	}
}
