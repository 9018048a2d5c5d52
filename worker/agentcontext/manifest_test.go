package agentcontext

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestFrontMatterAsPeopleWriteIt(t *testing.T) {
	const plain = "description: Does a job.\n"
	for front, want := range map[string]struct {
		name, description, env string
		hidden, runs, faulty   bool
	}{
		"description: Plans. Use for: flights,\n  hotels.": {description: "Plans. Use for: flights, hotels."},
		`description: "Say "hi" twice"`:                    {description: `Say "hi" twice`},
		"description: [draft]":                             {description: "draft"},
		"description: `ls` and @more":                      {description: "`ls` and @more"},
		plain + "name: Title & Trade / Helper":             {name: "Title & Trade / Helper"},
		plain + "name: 2048\nname: 2048":                   {name: "2048"},
		plain + `metadata: {"openclaw": {"emoji": "\ud83d\udd27", "requires": {"env": ["A"]}}}`: {env: "A"},
		plain + `metadata: '{openclaw: {requires: {env: "A, B",}}}'`:                            {env: "A B"},
		plain + "metadata:\n  openclaw:\n    requires:\n      env:\n        - name: A\n          required: false\n" +
			"        - name: B\n        - C": {env: "B C"},
		plain + "metadata: {openclaw: {always: sometimes, requires: {env: [A]}}}": {env: "A", faulty: true},
		plain + `metadata: {"openclaw": {"requires": `:                            {faulty: true},
		"作者: a: b\nname: trip\nDisplay name: Trip\n" + plain + `"disable-model-invocation": true`: {
			name: "trip", hidden: true,
		},
		plain + "metadata: version 2":              {},
		plain + `disable-model-invocation: "True"`: {hidden: true},
		plain + "about: a: b\nhooks: {Stop: x}":    {runs: true},
	} {
		m, err := parseManifest("/skills/folder", "---\n"+front+"\n---\nDo it.\n")
		if err != nil {
			t.Errorf("%s: %v", front, err)
			continue
		}
		got := want
		got.name = strings.TrimPrefix(m.skill.Name, "folder")
		got.description = strings.TrimPrefix(m.skill.Description, "Does a job.")
		got.env = strings.Join(m.metadata.Requires.Env, " ")
		got.hidden, got.runs, got.faulty = m.hidden, m.runsCommands, m.metadataFault != nil
		if got != want || !strings.HasSuffix(m.skill.Text, "\n---\nDo it.\n") {
			t.Errorf("%s: got %+v and %q", front, got, m.skill.Text)
		}
	}
}

// A CLI reads the text again, and must find the keys that were checked.
func FuzzMendedFrontMatterIsYAML(f *testing.F) {
	f.Add("description: a: b\n\"hooks\": {Stop: x}")
	f.Add("description: a: b\nmetadata:\n\topenclaw: {}\nallowed-tools: Bash(x: y)")
	f.Fuzz(func(t *testing.T, block string) {
		front, text, err := readFrontMatter("---\n" + block + "\n---\n")
		if err != nil {
			return
		}
		var again frontMatter
		check.Must(t, yaml.Unmarshal([]byte(frontMatterPattern.FindStringSubmatch(text)[1]), &again))
		check.Equal(t, len(again), len(front))
	})
}
