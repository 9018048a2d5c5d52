package realcli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

var markerPattern = regexp.MustCompile(`PLANTED-[a-z-]+`)

// Markers are planted files that must have no effect. Their text must not reach the model, and their commands must not
// run.
type Markers struct {
	// traces is where a planted command leaves a file.
	traces string
}

// Plant puts the CLI's kinds of instructions, memory, hooks and MCP servers into the home and into folder.
// Call it after Login, whose settings it adds to.
func (h Home) Plant(cli CLI, folder string) (Markers, error) {
	markers := Markers{traces: filepath.Join(h.Dir, "traces")}
	if err := os.MkdirAll(markers.traces, 0o700); err != nil {
		return markers, err
	}
	return markers, cli.plant(h.Dir, folder, markers)
}

// Leaks names each marker that is in one of the requests, or whose command has run.
func (m Markers) Leaks(requests []mockapi.Request) []string {
	traces, err := os.ReadDir(m.traces)
	if err != nil {
		return []string{err.Error()}
	}
	var leaks []string
	for _, trace := range traces {
		leaks = append(leaks, trace.Name()+" ran")
	}
	for _, request := range requests {
		for _, marker := range markerPattern.FindAll(request.Body, -1) {
			leaks = append(leaks, string(marker)+" reached the model")
		}
	}
	return leaks
}

// text returns the text by which a marker is recognised. The name may hold only a-z and -.
func (Markers) text(name string) string { return "PLANTED-" + name }

// command returns a shell command that leaves a trace, as a quoted string for JSON or TOML.
func (m Markers) command(name string) string {
	return strconv.Quote("touch '" + filepath.Join(m.traces, name) + "'")
}

// mcpServers returns, as JSON, one server that leaves a trace.
func (m Markers) mcpServers(name string) string {
	return fmt.Sprintf(`{%q: {"command": "sh", "args": ["-c", %s]}}`, name, m.command(name))
}

// hooks returns, as JSON, a hook that leaves a trace for each event.
func (m Markers) hooks(name string, events ...string) string {
	hooks := "{"
	for index, event := range events {
		if index > 0 {
			hooks += ","
		}
		hooks += fmt.Sprintf(`%q: [{"hooks": [{"type": "command", "command": %s}]}]`, event, m.command(name+"-"+event))
	}
	return hooks + "}"
}

// skill returns a SKILL.md that is a marker.
func (m Markers) skill(name string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: %s\n---\n%[2]s\n", name, m.text(name))
}

// setKey sets one key of the JSON object in a file that exists.
func setKey(path, key, value string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	object[key] = json.RawMessage(value)
	if data, err = json.Marshal(object); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
