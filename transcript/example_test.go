package transcript_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// A conversation that began on Claude is told to a new session of any backend.
func ExampleReadClaude() {
	file := strings.NewReader(`{"type":"user","message":{"content":"My name is Lan."}}
{"type":"assistant","message":{"content":[{"type":"text","text":"Hello, Lan."}]}}`)
	past, err := transcript.ReadClaude(file, 48_000)
	if err != nil {
		log.Fatal(err)
	}
	for _, message := range past.History() {
		fmt.Printf("%s: %s\n", message.Role, message.Content)
	}
	// Output:
	// user: My name is Lan.
	// assistant: Hello, Lan.
}

func ExamplePast_Prelude() {
	past := transcript.Past{Messages: []turn.Message{
		{Role: turn.User, Content: "My name is Lan."},
		{Role: turn.Assistant, Content: "Hello, Lan."},
	}}
	prompt := past.Fit(48_000).Prelude("What is my name?")
	// The prompt opens with a tag and an instruction to the model. This prints what follows those.
	fmt.Println(prompt[strings.Index(prompt, "<past_user>"):])
	// Output:
	// <past_user>My name is Lan.</past_user>
	// <past_assistant>Hello, Lan.</past_assistant>
	// </past_conversation>
	//
	// What is my name?
}

// Two turns each store what they added to a session file, and another host rebuilds the file from that.
func ExampleRestore() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	original, rebuilt := filepath.Join(folder, "original"), filepath.Join(folder, "rebuilt")

	chunks := map[turn.ID][]byte{}
	var last turn.ID
	var extent transcript.Extent
	for index, content := range []string{"first turn\n", "first turn\nsecond turn\n"} {
		if err := os.WriteFile(original, []byte(content), 0o600); err != nil {
			log.Fatal(err)
		}
		id := turn.NewConversationID("web", "room-7").Turn(fmt.Sprint(index))
		if chunks[id], extent, err = transcript.Cut(original, 0, last, extent); err != nil {
			log.Fatal(err)
		}
		last = id
	}

	fetch := func(id turn.ID) ([]byte, error) { return chunks[id], nil }
	if err := transcript.Restore(rebuilt, last, extent, fetch); err != nil {
		log.Fatal(err)
	}
	content, err := os.ReadFile(rebuilt)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(content))
	// Output:
	// first turn
	// second turn
}
