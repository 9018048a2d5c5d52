package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

var (
	// logLine matches how CLIs begin or end a line about themselves.
	logLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:[\[({]|\d{2,4}[-:/]\d|[a-z][\w.-]*: |(?i:warn|warning|info|debug|notice|error|` +
			`deprecat\w+|load(?:ing|ed)|using|connect(?:ing|ed)|update|welcome)\b)|(?:\.\.\.|…)$`)
	})
	// proseLine matches the end of a sentence, the start of one, or Markdown.
	proseLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`[.:!?。：！？]\**$|^\p{Lu}\S*(?: \S+){2}|^(?:#+|[-*>]|\d+\.) `)
	})
)

// document is output that was read whole: JSON records, and the lines around them.
type document struct {
	records []gjson.Result
	// quotes says that JSON stands in a code fence, or after a line that introduces it.
	quotes bool
	// hasProse says that some other line reads like a person's and not like a log's.
	hasProse bool
	// cut says that the output ends inside a record.
	cut bool
}

// isRecord checks with encoding/json, which unlike gjson bounds the nesting.
func isRecord(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) && json.Valid(line)
}

// looksLikeRecord reports whether a line begins as a record does.
func looksLikeRecord(line []byte) bool {
	rest, opens := bytes.CutPrefix(line, []byte("{"))
	rest = bytes.TrimSpace(rest)
	return opens && (len(rest) == 0 || rest[0] == '"')
}

// readDocument finds one object, the objects of an array, or else each object that starts a line.
func readDocument(output []byte) (doc document) {
	if json.Valid(output) {
		for _, record := range gjson.ParseBytes(output).Array() {
			if record.IsObject() {
				doc.records = append(doc.records, record)
			}
		}
		return doc
	}
	var around surroundings
	for rest := output; len(rest) > 0; {
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		used := 0
		if looksLikeRecord(line) {
			var record json.RawMessage
			err := json.NewDecoder(bytes.NewReader(rest)).Decode(&record)
			doc.quotes, doc.cut = doc.quotes || around.quotes(), err != nil
			if syntax, broken := errors.AsType[*json.SyntaxError](err); broken {
				// Go on at the line of the fault, so that nothing is scanned more than twice.
				used = max(bytes.LastIndexByte(rest[:syntax.Offset-1], '\n'), 0)
			} else if err != nil {
				break
			} else {
				doc.records, used, around.introduces = append(doc.records, gjson.ParseBytes(record)), len(record), false
			}
		} else {
			around.read(line)
		}
		_, rest, _ = bytes.Cut(rest[used:], []byte("\n"))
	}
	doc.hasProse = around.hasProse
	return doc
}

// surroundings follows the lines that are not records, to tell a CLI's log from a model's text.
type surroundings struct {
	fenced, introduces, hasProse bool
}

func (s *surroundings) read(raw []byte) {
	line := string(bytes.TrimSpace(raw))
	if line == "" {
		return
	}
	if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
		s.fenced, s.hasProse = !s.fenced, true
		return
	}
	plain := strings.TrimRight(line, "*")
	s.introduces = (strings.HasSuffix(plain, ":") || strings.HasSuffix(plain, "：")) && !logLine().MatchString(line)
	s.hasProse = s.hasProse || proseLine().MatchString(line) && !logLine().MatchString(line)
}

// quotes reports whether JSON on the next line would be part of the text.
func (s *surroundings) quotes() bool { return s.fenced || s.introduces }

// keptOutput is output that will be read as a document. It spots records as they end, since one may close the turn.
type keptOutput struct {
	text   []byte
	around surroundings
	// recordAt is where in text the record begins that the lines are part of, if inRecord.
	recordAt int
	inRecord bool
	// quoted says that JSON has stood in the model's text, which makes all of the output text.
	quoted bool
}

// add takes a line as printed and as shown, and returns the records that end with it.
func (k *keptOutput) add(raw, shown []byte) []gjson.Result {
	line := bytes.TrimRight(shown, " \r\n")
	begins := looksLikeRecord(line) || bytes.HasPrefix(line, []byte("[{")) || string(line) == "["
	if begins {
		k.recordAt, k.inRecord, k.quoted = len(k.text), true, k.quoted || k.around.quotes()
	}
	if !k.inRecord {
		k.around.read(line)
		k.text = append(k.text, raw...) // Its codes may reach back to the lines before.
		return nil
	}
	k.text = append(k.text, shown...)
	// A record has one line, or ends with a line that is not indented.
	ends := string(line) == "}" || string(line) == "]" || begins && bytes.ContainsAny(line[len(line)-1:], "}]")
	if k.inRecord = !ends; !ends || k.quoted || !json.Valid(k.text[k.recordAt:]) {
		return nil
	}
	return gjson.ParseBytes(k.text[k.recordAt:]).Array()
}
