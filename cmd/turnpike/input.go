package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

// inputBytes is how much of an input is read at least, even if this host's limit is lower. The limits that count are
// the dispatcher's, which may be higher, so the bound here only stops an endless input.
const inputBytes = 64 << 20

func readMessage(stdin *os.File, limits turn.Limits) (string, error) {
	if term.IsTerminal(int(stdin.Fd())) {
		return "", nil // The command does not wait for typing. Its caller refuses the empty message.
	}
	data, err := readUpTo(stdin, limits.MessageBytes, "TURNPIKE_MAX_MESSAGE_BYTES")
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

func readImages(paths []string, limits turn.Limits) ([]turn.Image, error) {
	var images []turn.Image
	for _, path := range paths {
		data, err := readFile("--image", path, limits.ImageBytes, "TURNPIKE_MAX_IMAGE_BYTES")
		if err != nil {
			return nil, err
		}
		image := turn.Image{Data: data}
		image.MimeType = image.ContentType()
		if !strings.HasPrefix(image.MimeType, "image/") {
			return nil, program.Usagef("--image: %s holds %s; give a PNG, JPEG, GIF or WebP", path, image.MimeType)
		}
		images = append(images, image)
	}
	return images, nil
}

func readFiles(paths []string, limits turn.Limits) ([]turn.File, error) {
	var files []turn.File
	for _, path := range paths {
		data, err := readFile("--file", path, limits.FileBytes, "TURNPIKE_MAX_FILE_BYTES")
		if err != nil {
			return nil, err
		}
		files = append(files, turn.File{Name: filepath.Base(path), Data: data})
	}
	return files, nil
}

func readUpTo(file *os.File, limit int, setting string) ([]byte, error) {
	most := max(limit, inputBytes)
	data, err := io.ReadAll(io.LimitReader(file, int64(most)+1))
	switch {
	case err != nil:
		return nil, program.Usage(err)
	case len(data) > most:
		return nil, program.Usagef("%s has more than %d bytes (%s)", file.Name(), limit, setting)
	default:
		return data, nil
	}
}

// linesOf gives each line of a file as a message.
func linesOf(file *os.File, limits turn.Limits) messageSource {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, max(limits.MessageBytes, inputBytes))
	return func(ctx context.Context) (string, error) {
		scanned := make(chan bool, 1)
		go func() { scanned <- lines.Scan() }() // A read cannot be interrupted, so Ctrl-C leaves it behind.
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case found := <-scanned:
			if found {
				return strings.TrimPrefix(lines.Text(), "\ufeff"), nil
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return "", program.Usagef("a line of %s has more than %d bytes (TURNPIKE_MAX_MESSAGE_BYTES)",
				file.Name(), limits.MessageBytes)
		}
		return "", cmp.Or(lines.Err(), io.EOF)
	}
}
