package backends

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

// jsonOutput reads JSON records, one a line or all at the end. Codex's events and Gemini's stream-json are two
// shapes of them; each adds tool calls and a record that ends the turn.
type jsonOutput struct {
	// whole says that the output is read at its end, and streamed only once it is known to be an answer.
	whole    bool
	idFields []string
	// carry is the session's usage before this turn.
	carry turn.Usage
	// readOnly names the MCP tools without side effects, as mcp_server_tool.
	readOnly []string
	// awaitsEnd says that output without an ending record was cut off.
	awaitsEnd bool

	// unparsed is all of stdout in whole mode, and otherwise its lines that are not JSON.
	unparsed  []byte
	sawRecord bool
	result    Result
	text      strings.Builder
	// growing says that a delta continues text.
	growing bool
	tools   map[string]turn.Tool
	// failure is the latest error, which was only a notice if an answer or a good ending follows it.
	failure *Error
	// askedNoModel is Gemini's only sign of a prompt that it found too large to send.
	askedNoModel bool
	ended        bool
}

func (o *jsonOutput) Feed(line []byte, stream *Stream) bool {
	record := bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
	if !o.whole && bytes.HasPrefix(record, []byte("{")) && json.Valid(record) {
		o.read(gjson.ParseBytes(record), len(line), stream)
		return o.ended
	}
	stream.Line(len(line))
	if o.unparsed == nil {
		o.unparsed = line
	} else {
		o.unparsed = append(o.unparsed, line...)
	}
	return false
}

// read takes one record, of which size bytes have yet to count against the limits.
func (o *jsonOutput) read(record gjson.Result, size int, stream *Stream) {
	o.sawRecord = true
	kind := record.Get("type").Str
	for _, field := range o.idFields {
		if id := record.Get(field); id.Str != "" || id.Type == gjson.Number {
			o.result.SessionID = id.String()
			break
		}
	}
	status, problem := errorInRecord(record)
	text, isDelta := "", false
	switch {
	case o.readTool(kind, record, stream):
		o.growing = false
	case problem != "":
		o.failure = Classify(status, problem)
	default:
		text, isDelta = answerInRecord(kind, record)
	}
	if !o.whole && (!isDelta || text == "") {
		stream.Line(size - len(text)) // Delta counts the text.
	}
	o.say(text, isDelta, stream)
	o.readUsage(kind, record)

	switch {
	case kind == "turn.started":
		o.awaitsEnd = true
	case o.awaitsEnd && (kind == "turn.completed" || kind == "turn.failed" || kind == "result"):
		o.ended = true
		if problem == "" {
			o.failure = nil
		}
	}
}

func (o *jsonOutput) say(text string, isDelta bool, stream *Stream) {
	if text == "" {
		return
	}
	retried := o.failure != nil
	o.failure = nil
	switch {
	case isDelta && o.growing:
	case !isDelta && text == o.text.String(): // A closing record repeats the answer.
		o.growing = false
		return
	case o.whole:
		o.text.Reset()
	default:
		if retried {
			stream.Discard()
		}
		stream.Message()
		o.text.Reset()
	}
	o.growing = isDelta
	o.text.WriteString(text)
	if !o.whole {
		stream.Delta(text)
	}
}

func (o *jsonOutput) readUsage(kind string, record gjson.Result) {
	usage := usageInObject(record.Get("usage"))
	if usage == (turn.Usage{}) {
		stats := record.Get("stats")
		models := stats.Get("models")
		o.askedNoModel = models.IsObject() && len(models.Map()) == 0
		usage = usageInStats(stats)
	}
	if usage == (turn.Usage{}) {
		return
	}
	if kind == "turn.completed" { // Codex counts over the whole thread.
		o.result.Carry = usage
		usage = usageSince(o.carry, usage)
	}
	o.result.Usage = usage
}

func (o *jsonOutput) answer(stream *Stream, endedWell bool) (Result, error) {
	unparsed := bytes.TrimPrefix(o.unparsed, []byte(byteOrderMark))
	if o.whole {
		for record := range jsonRecords(unparsed) {
			o.read(record, 0, stream)
		}
	}
	if plain := bytes.TrimSpace(unparsed); !o.sawRecord && !o.awaitsEnd && !bytes.HasPrefix(plain, []byte("{")) {
		o.whole = true
		o.say(strings.ReplaceAll(string(plain), "\r\n", "\n"), false, stream)
	}

	cut := o.awaitsEnd && !o.ended
	switch {
	case o.failure != nil:
		o.failure.Killed = cut
		return Result{}, o.failure
	case cut:
		return Result{}, Killed(turn.ClassFormat, "its output ended in the middle of the turn")
	case o.text.Len() > 0:
		o.result.Text = o.text.String()
		if o.whole && endedWell {
			stream.Line(-o.text.Len()) // The text was counted once already, in its lines.
			stream.Delta(o.result.Text)
		}
		return o.result, nil
	case o.askedNoModel:
		return Result{}, Reported(turn.ClassContextOverflow, "the CLI sent the model no request, as it does when the prompt is too large")
	}
	return Result{}, Reported(turn.ClassFormat, "its output holds no answer; check the backend's output setting")
}
