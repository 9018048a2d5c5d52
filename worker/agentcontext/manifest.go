package agentcontext

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/backends"
)

// manifest is what a SKILL.md says about its skill.
type manifest struct {
	skill    backends.Skill
	metadata skillMetadata
	// hidden says that the skill is not for the model to pick.
	hidden bool
	// runsCommands says that Claude Code would run a command, or allow a tool, just for loading the skill.
	runsCommands bool
}

// skillMetadata is the metadata.openclaw of a SKILL.md, which says what the skill needs from its host.
type skillMetadata struct {
	Key        string `yaml:"skillKey"`
	Always     bool   `yaml:"always"`
	OS         words  `yaml:"os"`
	PrimaryEnv string `yaml:"primaryEnv"`
	Requires   struct {
		Bins    words `yaml:"bins"`
		AnyBins words `yaml:"anyBins"`
		Env     words `yaml:"env"`
		Config  words `yaml:"config"`
	} `yaml:"requires"`
}

// words is a list, which authors also write as one string with commas.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*w = strings.Fields(strings.ReplaceAll(node.Value, ",", " "))
		return nil
	}
	return node.Decode((*[]string)(w))
}

var (
	frontMatterPattern = regexp.MustCompile(`(?s)^\s*---[ \t]*(\n.*?)\n---[ \t]*(?:\n|$)`)
	skillNamePattern   = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM _.-]*$`)
	variablePattern    = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	inlineShellPattern = regexp.MustCompile("!`[^`]+`|```!")
)

func parseManifest(dir, text string) (manifest, error) {
	match := frontMatterPattern.FindStringSubmatch(text)
	if match == nil {
		return manifest{}, errors.New(
			"no front matter; start the file with name and description between two lines of ---")
	}
	var front struct {
		Name         string    `yaml:"name"`
		Description  string    `yaml:"description"`
		Hidden       bool      `yaml:"disable-model-invocation"`
		Hooks        yaml.Node `yaml:"hooks"`
		AllowedTools yaml.Node `yaml:"allowed-tools"`
		Metadata     struct {
			Current *skillMetadata `yaml:"openclaw"`
			// Many published skills still use OpenClaw's former name.
			Former skillMetadata `yaml:"clawdbot"`
		} `yaml:"metadata"`
	}
	if err := yaml.Unmarshal([]byte(match[1]), &front); err != nil {
		return manifest{}, fmt.Errorf(`%w; correct the front matter, quoting any text that holds ": "`, err)
	}
	m := manifest{
		skill: backends.Skill{
			Name:        cmp.Or(front.Name, filepath.Base(dir)),
			Description: strings.Join(strings.Fields(front.Description), " "),
			Dir:         dir, Text: text,
		},
		metadata: *cmp.Or(front.Metadata.Current, &front.Metadata.Former), hidden: front.Hidden,
		runsCommands: !front.Hooks.IsZero() || !front.AllowedTools.IsZero() || inlineShellPattern.MatchString(text),
	}
	switch {
	case !skillNamePattern.MatchString(m.skill.Name) || utf8.RuneCountInString(m.skill.Name) > 80:
		return manifest{}, fmt.Errorf(
			"the name %.100q is not usable; give up to 80 letters, digits, spaces, _, . and -", m.skill.Name)
	case m.skill.Description == "":
		return manifest{}, errors.New("no description; add one to the front matter that says when to use the skill")
	case m.metadata.PrimaryEnv != "" && !variablePattern.MatchString(m.metadata.PrimaryEnv):
		return manifest{}, errors.New("primaryEnv is not a variable's name; give one such as SERVICE_API_KEY")
	}
	return m, nil
}
