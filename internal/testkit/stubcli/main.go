// Command stubcli is the scripted CLI that package stub describes. It starts faster than a test binary does.
package main

import (
	"os"

	"github.com/turnpike/turnpike/internal/testkit/stub"
)

func main() { stub.Main(os.Args[1:]) }
