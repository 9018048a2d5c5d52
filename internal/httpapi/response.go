package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A reader that takes less than writeBytes in stallTimeout is given up on.
const (
	stallTimeout = 30 * time.Second
	writeBytes   = 64 << 10
)

// response writes to a reader that may stall.
type response struct {
	writer  http.ResponseWriter
	control *http.ResponseController
}

func newResponse(writer http.ResponseWriter) response {
	return response{writer: writer, control: http.NewResponseController(writer)}
}

func (r response) begin(status int, contentType string) {
	header := r.writer.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	r.writer.WriteHeader(status)
}

func (r response) write(data []byte) error {
	for piece := range slices.Chunk(data, writeBytes) {
		if err := r.control.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return err
		}
		if _, err := r.writer.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// send writes a whole response.
func (r response) send(status int, contentType string, body []byte) {
	r.writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	r.begin(status, contentType)
	_ = r.write(body) // The caller has gone, and there is no one else to tell.
}

// reply sends the result of a call as JSON, or returns the call's error.
func (r response) reply(status int, result any, err error) error {
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := encode(&body, result); err != nil {
		return err
	}
	r.send(status, "application/json", body.Bytes())
	return nil
}

// encode appends value as one line of JSON.
func encode(buffer *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
