package main

import (
	"cmp"
	"embed"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/turn"
)

//go:embed completion
var completionScripts embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCommand) Run(in *invocation) error {
	script, err := completionScripts.ReadFile("completion/turnpike." + c.Shell)
	in.write(string(script))
	return err
}

// completeCommand is what the scripts run when Tab is pressed. It prints the choices for the last word, one a line.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

// choice is a word that may come next.
type choice struct{ word, help string }

// anyFile leaves the choice to the shell, which knows how to complete a path.
var anyFile = choice{word: ":files"}

func (c completeCommand) Run(in *invocation, parsed *kong.Context) error {
	for _, found := range complete(parsed.Model.Node, c.Words) {
		in.printf("%s", strings.TrimSuffix(found.word+"\t"+oneLine(found.help), "\t"))
	}
	return nil
}

// position is how far a command line has got in the grammar.
type position struct {
	command   *kong.Node
	arguments int
	// open is the flag whose value comes next, if there is one.
	open *kong.Flag
	// flagsEnded says that "--" has been given.
	flagsEnded bool
}

// complete returns the choices for the last of the words that follow the program's name.
func complete(root *kong.Node, words []string) []choice {
	at, current := position{command: root}, ""
	for index, word := range words {
		switch {
		case word == "=" && at.open != nil: // Bash splits --flag=value into three words.
		case index == len(words)-1:
			current = word
		default:
			at.advance(word)
		}
	}
	lead := ""
	if name, value, joined := strings.Cut(current, "="); joined && at.open == nil && at.flag(name) != nil {
		at.open, lead, current = at.flag(name), name+"=", value
	}
	var matching []choice
	for _, found := range at.choices(current) {
		if found == anyFile {
			return []choice{anyFile}
		} else if strings.HasPrefix(found.word, current) {
			matching = append(matching, choice{lead + found.word, found.help})
		}
	}
	return matching
}

func (p *position) advance(word string) {
	child := slices.IndexFunc(p.command.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case p.open != nil:
		p.open = nil
	case word == "--":
		p.flagsEnded = true
	case strings.HasPrefix(word, "-") && !p.flagsEnded:
		if flag := p.flag(word); flag != nil && !flag.IsBool() {
			p.open = flag
		}
	case child >= 0:
		p.command = p.command.Children[child]
	default:
		p.arguments++
	}
}

func (p *position) flags() []*kong.Flag { return slices.Concat(p.command.AllFlags(true)...) }

// flag returns the flag that a word names, or nil.
func (p *position) flag(word string) *kong.Flag {
	for _, flag := range p.flags() {
		name, isLong := strings.CutPrefix(word, "--")
		if isLong && (name == flag.Name || slices.Contains(flag.Aliases, name)) || word == "-"+string(flag.Short) {
			return flag
		}
	}
	return nil
}

func (p *position) choices(current string) (choices []choice) {
	switch {
	case p.open != nil:
		return valuesOf(p.open.Value)
	case strings.HasPrefix(current, "-") && !p.flagsEnded:
		for _, flag := range p.flags() {
			choices = append(choices, choice{"--" + flag.Name, flag.Help})
			if flag.Tag.Negatable != "" {
				choices = append(choices, choice{word: "--no-" + flag.Name})
			}
		}
	case p.arguments < len(p.command.Positional):
		return valuesOf(p.command.Positional[p.arguments])
	case p.arguments == 0:
		for _, child := range p.command.Children {
			if !child.Hidden {
				choices = append(choices, choice{child.Name, child.Help})
			}
		}
	}
	return choices
}

// valuesOf returns the known values of a flag or an argument. Models and agents come from this host's config, since
// Tab must neither wait for a server nor start one.
func valuesOf(value *kong.Value) []choice {
	switch kind := cmp.Or(value.Tag.PlaceHolder, strings.ToUpper(value.Name)); {
	case value.Enum != "":
		return choicesOf(value.EnumSlice())
	case kind == "FILE":
		return []choice{anyFile}
	case kind == "LEVEL":
		return choicesOf(turn.ThinkLevels())
	case value.Name == "class":
		return choicesOf(turn.Classes())
	case value.Name == "priority":
		return choicesOf([]turn.Priority{turn.PriorityNormal, turn.PriorityBatch})
	case value.Name == "by":
		return choicesOf(usageKeys)
	case value.Name == "agent":
		return fromConfig((*config.Config).AgentIDs)
	case kind == "PROVIDER":
		return fromConfig((*config.Config).ProviderIDs)
	case kind == "P/M":
		return fromConfig(modelNames)
	default:
		return nil
	}
}

func modelNames(cfg *config.Config) (names []string) {
	for _, model := range policy.Catalog(cfg, turn.Operator).Models {
		names = append(names, model.Ref, model.Alias)
	}
	return names
}

// fromConfig returns no choices if the config cannot be read. The command itself will say why.
func fromConfig(list func(*config.Config) []string) []choice {
	settings, err := app.LoadSettings()
	if err != nil {
		return nil
	}
	cfg, err := app.LoadConfig(settings)
	if err != nil {
		return nil
	}
	return choicesOf(list(cfg))
}

// choicesOf leaves out the words that a shell would not take as they are.
func choicesOf[Word ~string](words []Word) (choices []choice) {
	for _, word := range words {
		if plainWord.MatchString(string(word)) {
			choices = append(choices, choice{word: string(word)})
		}
	}
	return choices
}
