package turn

import (
	"bytes"
	"strings"
)

// MaxArrayItems is the most items that all the arrays of one body may hold together.
const MaxArrayItems = 100_000

// CountItems returns how many items the arrays of a JSON text hold, and refuses it at the first one too many. An item
// of three bytes can take a hundred once it is decoded, so call it before decoding. It leaves bad JSON to the decoder.
func CountItems(data []byte) (int, error) {
	const deepest = 10_000 // The decoder stops at the first level beyond.
	items := 0
	open := make([]byte, 0, 32)
	var field []byte
	for index := 0; index < len(data) && len(open) <= deepest; index++ {
		switch char := data[index]; char {
		case '"':
			end := endOfString(data, index)
			if len(open) == 1 {
				field = data[index+1 : end]
			}
			index = end
		case '{':
			open = append(open, char)
		case '[':
			open = append(open, char)
			if !bytes.HasPrefix(bytes.TrimLeft(data[index+1:], " \t\r\n"), []byte("]")) {
				items++
			}
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		case ',':
			if len(open) > 0 && open[len(open)-1] == '[' {
				items++
			}
		}
		if items > MaxArrayItems {
			return items, Refuse(CodeTooLarge,
				"%.40q has too many items: the arrays of a body may hold %d in all; send fewer", field, MaxArrayItems)
		}
	}
	return items, nil
}

// Outline returns JSON with its long strings cut to "...", for a reader that wants only names and short values.
// A string that does not end is left as it is.
func Outline(data []byte) string {
	const longestKept = 64
	var short strings.Builder
	for {
		start := bytes.IndexByte(data, '"')
		end := len(data)
		if start >= 0 {
			end = endOfString(data, start)
		}
		if end == len(data) {
			short.Write(data)
			return short.String()
		}
		if end-start <= longestKept {
			short.Write(data[:end+1])
		} else {
			short.Write(data[:start])
			short.WriteString(`"..."`)
		}
		data = data[end+1:]
	}
}

// endOfString returns the index of the quote that ends the string which opens at start, or len(data) if none does.
func endOfString(data []byte, start int) int {
	for end := start + 1; ; end++ {
		next := bytes.IndexByte(data[end:], '"')
		if next < 0 {
			return len(data)
		}
		end += next
		backslashes := end - len(bytes.TrimRight(data[:end], `\`))
		if backslashes%2 == 0 {
			return end
		}
	}
}
