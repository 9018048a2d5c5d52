package httpio

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/turn"
)

// The headers of a chat's response.
const (
	requestIDHeader     = "X-Request-Id"
	ignoredHeader       = "X-Turnpike-Ignored"
	omittedImagesHeader = "X-Turnpike-Omitted-Images"
)

// ExposedHeaders lists the headers of responses that a page from another origin may read.
var ExposedHeaders = []string{
	requestIDHeader, "Request-Id", ignoredHeader, omittedImagesHeader, "Retry-After", "X-Should-Retry", "Location",
}

// Ignored says what a format writes in X-Turnpike-Ignored.
type Ignored struct {
	// Fields are those of the request that no backend gets.
	Fields []string
	// Names holds the format's field for each option that a backend may ignore, where the two names differ.
	Names map[turn.Option]string
}

// Add lists a field if isIgnored.
func (i *Ignored) Add(field string, isIgnored bool) {
	if isIgnored && !slices.Contains(i.Fields, field) {
		i.Fields = append(i.Fields, field)
	}
}

// ChatHeaders is a chat.Sink that sets a response's headers. It is all that a reply needs if it is not streamed.
type ChatHeaders struct {
	header  http.Header
	ignored Ignored
}

// ChatHeaders returns the sink that sets the exchange's headers.
func (x *Exchange) ChatHeaders(ignored Ignored) ChatHeaders {
	return ChatHeaders{header: x.Writer.Header(), ignored: ignored}
}

// OmittedImages implements chat.Sink.
func (h ChatHeaders) OmittedImages(count int) { h.header.Set(omittedImagesHeader, strconv.Itoa(count)) }

// Started implements chat.Sink.
func (h ChatHeaders) Started(started turn.Turn) {
	h.header.Set(requestIDHeader, string(started.ID))
	h.header.Set("Request-Id", string(started.ID)) // Anthropic's SDKs read this one.
	h.NameIgnored(started)
}

// NameIgnored lists what is ignored of the request, with the model that the turn has come to.
func (h ChatHeaders) NameIgnored(of turn.Turn) {
	fields := slices.Clone(h.ignored.Fields)
	for _, option := range of.Ignored {
		fields = append(fields, cmp.Or(h.ignored.Names[option], string(option)))
	}
	slices.Sort(fields)
	h.header.Del(ignoredHeader)
	if len(fields) > 0 {
		h.header.Set(ignoredHeader, strings.Join(slices.Compact(fields), ", "))
	}
}

// wholeReply is a chat.ThoughtSink that keeps the thinking for a reply that is not streamed.
type wholeReply struct {
	ChatHeaders
	thinking string
}

// Thought implements chat.ThoughtSink.
func (w *wholeReply) Thought(text string) { w.thinking = text }

// sink returns the reply, or only its headers if it is not to show thinking.
func (w *wholeReply) sink(showsThinking bool) chat.Sink {
	if showsThinking {
		return w
	}
	return w.ChatHeaders
}
