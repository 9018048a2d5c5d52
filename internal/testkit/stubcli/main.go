// Command stubcli is the scripted CLI that package stub describes.
package main

import (
	"fmt"
	"os"

	"github.com/turnpike/turnpike/internal/testkit/stub"
)

func main() {
	if err := stub.Main(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
