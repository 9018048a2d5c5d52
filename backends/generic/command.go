package generic

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// command builds the turn's command line and writes the files it names. input is the text for stdin, if any.
func (r *cliRun) command(prompt backends.Prompt) (spec process.Spec, input string, err error) {
	setup := &r.launch.Setup
	if prompt.Text, err = r.plainText(prompt.Text); err != nil {
		return spec, "", err
	}
	sessionFlags, err := r.chooseSession()
	if err != nil {
		return spec, "", err
	}
	// Images come first: their flag may take a list, which any later flag ends.
	text, err := r.addImages(prompt)
	if err != nil {
		return spec, "", err
	}
	imageFlags := len(r.flags)
	if err := cmp.Or(r.addMCP(), r.addModel(), r.addSystemPrompt(), r.watchGemini()); err != nil {
		return spec, "", err
	}
	if r.backend.EffortArgs != nil && setup.Think != "" {
		r.flags = append(r.flags, r.backend.EffortArgs(setup.Think)...)
	}
	r.flags = append(r.flags, sessionFlags...)

	spec = process.Spec{Env: r.config.Environ(r.launch.Host.Env, slices.Concat(setup.Env, r.env)...), Dir: setup.Workspace}
	spec.Args, spec.Stdin, err = r.placePrompt(text, imageFlags > 0 && imageFlags == len(r.flags))
	return spec, text, err
}

// chooseSession picks the list of arguments, and returns the flags that name the session if that list does not.
func (r *cliRun) chooseSession() (flags []string, err error) {
	r.args = r.config.Args
	switch resume := r.launch.Resume; {
	case resume != nil && !isPlainValue(resume.ID):
		lost := backends.Reported(turn.ClassInvalid, "the stored session id %.80q cannot go on a command line", resume.ID)
		lost.SessionLost = true
		return nil, lost
	case resume != nil:
		r.sessionID = resume.ID
		if len(r.config.ResumeArgs) > 0 {
			r.args = r.config.ResumeArgs
		}
	case r.config.SessionMode == backends.SessionAlways && (len(r.config.SessionArgs) > 0 || namesSession(r.args)):
		r.sessionID = uuid.NewString()
	default:
		return nil, nil
	}
	if !namesSession(r.args) {
		return r.withSessionID(r.config.SessionArgs), nil
	}
	r.args = r.withSessionID(r.args)
	return nil, nil
}

func (r *cliRun) withSessionID(args []string) []string {
	filled := make([]string, len(args))
	for i, arg := range args {
		filled[i] = strings.ReplaceAll(arg, sessionPlaceholder, r.sessionID)
	}
	return filled
}

// isPlainValue reports whether an id or a name can be an argument without being taken for anything else.
func isPlainValue(value string) bool {
	const longestValue = 1024
	return value != "" && len(value) <= longestValue && value[0] != '-' && !holdsPrompt(value) &&
		!strings.ContainsFunc(value, func(r rune) bool { return r < ' ' })
}

func (r *cliRun) addModel() error {
	model := r.launch.Setup.Model
	if r.config.ModelArg == "" || model == "" {
		return nil
	}
	if !isPlainValue(model) {
		return backends.Reported(turn.ClassInvalid, "the model name %.80q cannot go on a command line; choose another, or map it in modelAliases", model)
	}
	r.flags = append(r.flags, r.config.ModelArg, model)
	return nil
}

func (r *cliRun) addSystemPrompt() error {
	c, system, resume := &r.config, r.launch.Setup.System, r.launch.Resume
	// A session cannot have recorded what came through the environment.
	recorded := c.SystemPromptWhen == backends.SystemFirst && resume != nil && !resume.SystemChanged && c.SystemPromptFileEnv == ""
	if system == "" || recorded || !r.Traits().TakesSystem {
		return nil
	}
	if cmp.Or(c.SystemPromptFileArg, c.SystemPromptFileConfigKey, c.SystemPromptFileEnv) == "" {
		args, problem := flagWithText(c.SystemPromptArg, system)
		if problem != "" {
			return backends.Reported(turn.ClassInvalid, "the system prompt %s; change it, or give %s a systemPromptFileArg", problem, r.backend.ID)
		}
		r.flags = append(r.flags, args...)
		return nil
	}

	path, err := writePrivate(r.launch.Dir, "system.md", []byte(system))
	switch {
	case c.SystemPromptFileArg != "":
		r.flags = append(r.flags, c.SystemPromptFileArg, path)
	case c.SystemPromptFileConfigKey != "":
		r.flags = append(r.flags, c.SystemPromptFileConfigArg, c.SystemPromptFileConfigKey+"="+tomlString(path))
	default:
		r.env = append(r.env, c.SystemPromptFileEnv+"="+path)
	}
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

// diskFailure is a reported error, not a killed one, because no CLI has started yet.
func diskFailure(err error) error {
	return backends.Reported(turn.ClassUnavailable, "%v; check the worker's disk and permissions", err)
}
