package generic

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliargs"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// command builds the command line of one turn, and writes the files that it names.
type command struct {
	driver *driver
	// provider is the backend's id, for messages.
	provider string
	config   *backends.Config
	launch   backends.Launch

	// args is the configured list for this turn. flags and env are what the runner adds.
	args, flags, env []string
	// sessionID is the id given to the CLI, if any.
	sessionID string
	// imageDir holds the prompt's images, if it has any. The caller removes it after the turn.
	imageDir string
}

func newCommand(d *driver, launch backends.Launch) *command {
	return &command{driver: d, provider: d.backend.ID, config: &d.config, launch: launch}
}

// build returns the process to start, without its path. input is the text for its stdin, if it has one.
func (c *command) build(prompt backends.Prompt) (spec process.Spec, input string, err error) {
	if prompt.Text, err = c.plainText(prompt.Text); err != nil {
		return spec, "", err
	}
	sessionFlags, err := c.chooseSession()
	if err != nil {
		return spec, "", err
	}
	// Images come first, since their flag may take any number of values, and any later flag ends that list.
	text, err := c.addImages(prompt)
	if err != nil {
		return spec, "", err
	}
	imageFlags := len(c.flags)
	for _, add := range []func() error{c.addMCP, c.addModel, c.addSystemPrompt, c.addGeminiProbe} {
		if err := add(); err != nil {
			return spec, "", err
		}
	}
	setup := &c.launch.Setup
	if effortArgs := c.driver.backend.EffortArgs; effortArgs != nil && setup.Think != "" {
		c.flags = append(c.flags, effortArgs(setup.Think)...)
	}
	c.flags = append(c.flags, sessionFlags...)

	spec.Env = c.config.Environ(c.launch.Host.Env, slices.Concat(setup.Env, c.env)...)
	spec.Dir = setup.Workspace
	endsWithImages := imageFlags > 0 && imageFlags == len(c.flags)
	spec.Args, spec.Stdin, err = c.placePrompt(text, endsWithImages)
	return spec, text, err
}

// addGeminiProbe makes a Gemini CLI note how the API ended its answer. Gemini reports a cut-off answer as a success.
func (c *command) addGeminiProbe() error {
	if !c.driver.runsGemini() {
		return nil
	}
	variables, err := geminiprobe.InstallForOneShot(c.launch.Dir, c.config.Environ(c.launch.Host.Env))
	if err != nil {
		return diskFailure(err)
	}
	c.env = append(c.env, variables...)
	return nil
}

// chooseSession picks the list of arguments, and returns the flags that name the session if that list does not.
func (c *command) chooseSession() (flags []string, err error) {
	c.args = c.config.Args
	resume := c.launch.Resume
	switch {
	case resume != nil && !isPlainValue(resume.ID):
		lost := backends.Reported(turn.ClassInvalid,
			"the stored session id %.80q cannot go on a command line", resume.ID)
		lost.SessionLost = true
		return nil, lost
	case resume != nil:
		c.sessionID = resume.ID
		if len(c.config.ResumeArgs) > 0 {
			c.args = c.config.ResumeArgs
		}
	case c.config.SessionMode == backends.SessionAlways && (len(c.config.SessionArgs) > 0 || namesSession(c.args)):
		c.sessionID = uuid.NewString()
	default:
		return nil, nil
	}
	if !namesSession(c.args) {
		return c.withSessionID(c.config.SessionArgs), nil
	}
	c.args = c.withSessionID(c.args)
	return nil, nil
}

func (c *command) withSessionID(args []string) []string {
	filled := make([]string, len(args))
	for i, arg := range args {
		filled[i] = strings.ReplaceAll(arg, sessionPlaceholder, c.sessionID)
	}
	return filled
}

// isPlainValue reports whether an id or a name can be an argument without being taken for anything else.
func isPlainValue(value string) bool {
	const longestValue = 1024
	hasControl := strings.ContainsFunc(value, func(r rune) bool { return r < ' ' })
	return value != "" && len(value) <= longestValue && value[0] != '-' && !holdsPrompt(value) && !hasControl
}

func (c *command) addModel() error {
	model := c.launch.Setup.Model
	if c.config.ModelArg == "" || model == "" {
		return nil
	}
	if !isPlainValue(model) {
		return backends.Reported(turn.ClassInvalid,
			"the model name %.80q cannot go on a command line; choose another, or map it in modelAliases", model)
	}
	c.flags = append(c.flags, c.config.ModelArg, model)
	return nil
}

func (c *command) addSystemPrompt() error {
	config := c.config
	system := c.launch.Setup.System
	unchanged := c.launch.Resume != nil && !c.launch.Resume.SystemChanged
	// A session keeps the system prompt of its first turn, unless the CLI reads that from a variable on each start.
	recorded := unchanged && config.SystemPromptWhen == backends.SystemFirst && config.SystemPromptFileEnv == ""
	if system == "" || recorded || !c.driver.Traits().TakesSystem {
		return nil
	}
	args, env, err := cliargs.SystemPrompt(c.provider, *config, c.launch)
	c.flags, c.env = append(c.flags, args...), append(c.env, env...)
	return err
}

// writePrivate writes a file for the child to read.
func writePrivate(dir, name string, data []byte) (path string, err error) {
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return "", diskFailure(err)
	}
	return path, nil
}

// diskFailure explains a file that could not be written. It does not count as a crash, since no CLI has started yet.
func diskFailure(err error) error {
	return backends.Reported(turn.ClassUnavailable, "%v; check the worker's disk and permissions", err)
}
