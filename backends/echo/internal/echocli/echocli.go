// Package echocli is the child process of echo-cli: it prints its stdin back as JSON lines.
//
// It takes the program over in an init function. It imports very little, so that Go runs that function before it
// initialises the costly packages, and the child starts quickly.
package echocli

import (
	"encoding/json"
	"io"
	"os"
	"syscall"
	"unicode/utf8"
)

// Flag is the first argument that turns any program that links this package into echo-cli's child.
const Flag = "--turnpike-echo-cli"

// A message goes back in several deltas, so that even a short one shows streaming at work.
const fewestDeltas, longestDelta = 8, 32 << 10

func init() {
	if len(os.Args) < 2 || os.Args[1] != Flag {
		return
	}
	// os.Exit would run the hooks of a program that never started.
	if err := repeat(os.Stdin, os.Stdout); err != nil {
		_, _ = os.Stderr.WriteString(err.Error())
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

type delta struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func repeat(in io.Reader, out io.Writer) error {
	message, err := io.ReadAll(in)
	if len(message) == 0 {
		message = []byte("(no text)")
	}
	size := min(max(len(message)/fewestDeltas, 1), longestDelta)
	lines := json.NewEncoder(out)
	for len(message) > 0 && err == nil {
		end := min(size, len(message))
		for end < len(message) && !utf8.RuneStart(message[end]) {
			end++
		}
		err = lines.Encode(delta{Type: "delta", Text: string(message[:end])})
		message = message[end:]
	}
	return err
}
