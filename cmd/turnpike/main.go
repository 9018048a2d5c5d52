// Command turnpike runs turns, looks after them, and serves a whole Turnpike in one process.
package main

import (
	"errors"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/turnpike/turnpike/internal/app/program"
)

// grammar is the command line, as kong reads it. Each command is a struct of its flags, with a Run method.
type grammar struct {
	globals

	Agent   agentCommand   `cmd:"" help:"Run one turn and print the answer."`
	Chat    chatCommand    `cmd:"" help:"Hold a conversation in the terminal."`
	Models  modelsCommand  `cmd:"" help:"List the models, and which of them are usable now."`
	Serve   serveCommand   `cmd:"" help:"Run a dispatcher and a worker in one process."`
	Turns   turnsCommand   `cmd:"" help:"List turns, newest first."`
	Show    showCommand    `cmd:"" help:"Describe one turn."`
	Watch   watchCommand   `cmd:"" help:"Follow a turn's answer to its end."`
	Cancel  cancelCommand  `cmd:"" help:"Stop a turn, or all waiting turns that match."`
	Replay  replayCommand  `cmd:"" help:"Run failed turns again."`
	Reset   resetCommand   `cmd:"" help:"Make a conversation's next turn start blank."`
	Forget  forgetCommand  `cmd:"" help:"Erase a conversation everywhere."`
	Pause   pauseCommand   `cmd:"" help:"Hold a provider's waiting turns."`
	Resume  resumeCommand  `cmd:"" help:"Let a paused provider's turns run."`
	Status  statusCommand  `cmd:"" help:"Show lanes, workers, dispatchers and cooldowns."`
	Doctor  doctorCommand  `cmd:"" help:"Check the config, NATS and this host's CLIs."`
	Bench   benchCommand   `cmd:"" help:"Measure latency and throughput with an instant stub CLI."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Approve approveCommand `cmd:"" help:"Let a tool call that waits for a person run."`
	Deny    denyCommand    `cmd:"" help:"Refuse a tool call that waits for a person."`

	Conversations conversationsCommand `cmd:"" help:"List conversations, newest first."`
	Export        exportCommand        `cmd:"" help:"Print a whole conversation as Markdown, or as JSON lines."`
	Usage         usageCommand         `cmd:"" help:"Count turns and tokens by account, model, user and day."`

	Completion completionCommand `cmd:"" help:"Print the script that completes these commands in a shell."`
	Complete   completeCommand   `cmd:"" name:"__complete" hidden:""`

	Invitations invitationCommands `embed:""`
	Backups     backupCommands     `embed:""`

	VersionFlag kong.VersionFlag `name:"version" hidden:""`
}

type globals struct {
	JSON    bool   `help:"Print JSON objects, one a line."`
	Account string `help:"Act as this account instead of the operator." placeholder:"NAME"`
}

// errReported is the error of a command that has already told the user what went wrong.
var errReported = errors.New("the command failed")

func main() {
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	var args grammar
	parsed := program.ParseArgs(&args, "turnpike",
		"One durable chat backend on the AI command-line tools of your machines.",
		kong.WithHyphenPrefixedParameters(true),
		kong.TypeMapper(reflect.TypeFor[string](), kong.MapperFunc(verbatim)),
		kong.TypeMapper(reflect.TypeFor[turnRef](), kong.MapperFunc(verbatim)))

	// A closed stdout must not kill a command that runs the server for others. The signal is caught and not ignored,
	// because the CLIs would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	in := &invocation{globals: args.globals, screen: newScreen(os.Stdout, os.Stderr)}
	err := in.report(parsed.Run(in))
	closeErr := in.report(in.close())
	os.Exit(max(program.ExitCode(err), program.ExitCode(closeErr)))
}

// verbatim reads a string argument without changing its bytes. Kong's own mapper would replace invalid UTF-8, which we
// want to refuse instead.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token := ctx.Scan.Pop()
	if token.IsEOL() {
		return errors.New("needs a value")
	}
	// A script's unset variable would otherwise pass for a flag that was left out, such as a schema or a fork.
	if kind := ctx.Value.Tag.PlaceHolder; token.String() == "" && (kind == "FILE" || kind == "TURN") {
		return errors.New("is empty")
	}
	target.SetString(token.String())
	return nil
}
