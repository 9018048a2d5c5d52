package hosted

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const (
	// longestRecord is the most that a turn may print, since a gateway may send a whole answer as one record.
	longestRecord = 64 << 20
	// lingerTime is how long a server gets to end a response after its last record. Only a connection whose
	// response has ended can be reused.
	lingerTime = 20 * time.Millisecond
)

// Reader takes the JSON records of a response, one at a time. It returns Done after the last.
type Reader func(record gjson.Result) error

// Done is what a Reader returns after the response's last record.
var Done = errors.New("the response is complete") //nolint:revive,staticcheck // Like fs.SkipAll, it is no failure.

// ReadEvents sends a request whose response is server-sent events. It returns nil only if the Reader returned Done or
// the server sent [DONE]. A response that ends sooner gives ErrCut, and a record that reports an error gives that.
func (c *Call) ReadEvents(ctx context.Context, request Request, read Reader) error {
	return c.exchange(ctx, request, []string{"/html", "/json"}, func(body io.Reader) error {
		// Some servers leave out the blank line after their last event. A line that is cut off stays unread.
		body = io.MultiReader(body, strings.NewReader("\n"))
		for event, err := range sse.Read(body, &sse.ReadConfig{MaxEventSize: longestRecord}) {
			switch {
			case err != nil:
				return err
			case event.Type == "error":
				return Failure(0, event.Data)
			case strings.TrimSpace(event.Data) == "[DONE]":
				return Done
			case event.Type == "ping":
				continue
			}
			if err := readRecord(event.Data, read); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReadLines is ReadEvents for a response that has one record on each line.
func (c *Call) ReadLines(ctx context.Context, request Request, read Reader) error {
	return c.exchange(ctx, request, []string{"/html"}, func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, longestRecord)
		for lines.Scan() {
			// A broken connection leaves half a line, which is not the server's mistake.
			if lines.Err() != nil && !json.Valid(lines.Bytes()) {
				break
			}
			if err := readRecord(lines.Text(), read); err != nil {
				return err
			}
		}
		return lines.Err()
	})
}

// exchange sends a request, and has read go through the response's body, which must end with Done.
func (c *Call) exchange(ctx context.Context, request Request, wrongTypes []string, read func(io.Reader) error) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	body, err := c.post(ctx, request, wrongTypes)
	if err != nil {
		return err
	}
	defer body.Close()
	err = read(body)
	switch {
	case errors.Is(err, Done):
		defer time.AfterFunc(lingerTime, hangUp).Stop()
		_, _ = io.Copy(io.Discard, body) // The answer is whole, whatever becomes of the connection.
		return nil
	case errors.Is(err, bufio.ErrTooLong):
		return backends.Reported(turn.ClassFormat, "the stream holds an event of more than %d bytes", longestRecord)
	case err == nil || errors.Is(err, io.ErrUnexpectedEOF):
		return ErrCut
	default:
		return err
	}
}

func readRecord(data string, read Reader) error {
	if strings.TrimSpace(data) == "" {
		return nil
	}
	if !json.Valid([]byte(data)) {
		return backends.Reported(turn.ClassFormat, "the stream holds an event that is not JSON: %.80q", data)
	}
	record := gjson.Parse(data)
	if IsError(record.Get("error")) || record.Get("type").Str == "error" || record.Get("object").Str == "error" {
		return Failure(0, data)
	}
	return read(record)
}

// IsError reports whether a record's error member holds one. Some servers send an empty one with every record.
func IsError(member gjson.Result) bool {
	return member.Str != "" || member.IsObject() && len(member.Map()) > 0
}
