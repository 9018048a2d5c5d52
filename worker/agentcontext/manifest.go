package agentcontext

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/backends"
)

// manifest is what a SKILL.md says about its skill.
type manifest struct {
	skill    backends.Skill
	metadata skillMetadata
	// metadataFault says why a part of the metadata was left out.
	metadataFault error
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

// words is a list of names. Authors also write one string with commas, or an object for each name.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*w = append(*w, strings.Fields(strings.ReplaceAll(node.Value, ",", " "))...)
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return nil
	}
	for _, item := range node.Content {
		var described struct {
			Name     string `yaml:"name"`
			Required *bool  `yaml:"required"`
			Optional bool   `yaml:"optional"`
		}
		if item.Kind == yaml.ScalarNode {
			described.Name = item.Value
		} else if err := item.Decode(&described); err != nil {
			return err
		}
		if described.Name != "" && !described.Optional && (described.Required == nil || *described.Required) {
			*w = append(*w, described.Name)
		}
	}
	return nil
}

const longestSkillName = 200

var (
	variablePattern    = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	inlineShellPattern = regexp.MustCompile("!`[^`]+`|```!")
)

func parseManifest(dir, text string) (manifest, error) {
	front, text, err := readFrontMatter(text)
	if err != nil {
		return manifest{}, err
	}
	_, hasHooks := front["hooks"]
	_, allowsTools := front["allowed-tools"]
	notHidden := []string{"", "false", "no", "off", "0"}
	m := manifest{
		skill: backends.Skill{
			Name: cmp.Or(front.line("name"), filepath.Base(dir)), Description: front.line("description"),
			Dir: dir, Text: text,
		},
		hidden:       !slices.Contains(notHidden, strings.ToLower(front.line("disable-model-invocation"))),
		runsCommands: hasHooks || allowsTools || inlineShellPattern.MatchString(text),
	}
	m.metadata, m.metadataFault = readMetadata(front.object("metadata"))
	switch name := m.skill.Name; {
	case utf8.RuneCountInString(name) > longestSkillName || strings.ContainsFunc(name, unicode.IsControl):
		return manifest{}, fmt.Errorf(
			"the name %.100q is not usable; give up to %d printable characters", name, longestSkillName)
	case m.skill.Description == "":
		return manifest{}, errors.New("no description; add one to the front matter that says when to use the skill")
	}
	return m, nil
}

// readMetadata returns as much of a skill's metadata as can be read, and what is wrong with the rest.
func readMetadata(node yaml.Node) (_ skillMetadata, fault error) {
	if node.Kind != yaml.MappingNode {
		if strings.Contains(textOf(&node), "requires") {
			fault = errors.New("it is not an object")
		}
		return skillMetadata{}, fault
	}
	var sections struct {
		Current *skillMetadata `yaml:"openclaw"`
		// Many published skills still use OpenClaw's former name.
		Former skillMetadata `yaml:"clawdbot"`
	}
	fault = node.Decode(&sections)
	metadata := *cmp.Or(sections.Current, &sections.Former)
	if metadata.PrimaryEnv != "" && !variablePattern.MatchString(metadata.PrimaryEnv) {
		metadata.PrimaryEnv = ""
		fault = errors.New("primaryEnv is not a variable's name, such as SERVICE_API_KEY")
	}
	return metadata, fault
}
