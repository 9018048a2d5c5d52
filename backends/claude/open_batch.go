package claude

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// openBatch is the calls without results with which a session file ends.
type openBatch struct {
	calls []string
	// lastEntry is the uuid of the file's last message.
	lastEntry string
}

func findOpenBatch(path string) (open openBatch, err error) {
	var message string
	journal := clihome.Journal{Path: path}
	err = journal.Follow(func(line []byte) error {
		entry := gjson.GetManyBytes(line, "type", "uuid", "message")
		kind := entry[0].Str
		if kind != "user" && kind != "assistant" {
			return nil
		}
		open.lastEntry = entry[1].Str
		if id := entry[2].Get("id").Str; kind == "assistant" && id != message {
			message, open.calls = id, nil
		}
		for _, block := range entry[2].Get("content").Array() {
			switch block.Get("type").Str {
			case "tool_use":
				open.calls = append(open.calls, block.Get("id").Str)
			case "tool_result":
				answered := block.Get("tool_use_id").Str
				open.calls = slices.DeleteFunc(open.calls, func(id string) bool { return id == answered })
			}
		}
		return nil
	})
	return open, err
}

// resultBlocks returns a block for each open call. Claude would silently drop a result for any other call, so the
// session then counts as lost.
func (b openBatch) resultBlocks(results []backends.CallResult) (blocks []object, err error) {
	for _, result := range results {
		if !slices.Contains(b.calls, result.ID) {
			return nil, clihome.Lost("the session does not end with the call %.80q", result.ID)
		}
	}
	for _, id := range b.calls {
		result, found := backends.FindResult(results, id)
		if !found {
			result = turn.ToolResult{Content: backends.NotRun, IsError: true}
		}
		blocks = append(blocks,
			object{"type": "tool_result", "tool_use_id": id, "content": resultText(result), "is_error": result.IsError})
	}
	return blocks, nil
}
