package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/backup"
	"github.com/turnpike/turnpike/jetstream"
)

type restoreCommand struct {
	File    string `arg:"" help:"A file that turnpike backup wrote."`
	Stopped bool   `help:"The old system has not run since the backup, so waiting turns with tools may run too."`
}

func (c restoreCommand) Run(in *invocation) error {
	settings, err := in.settingsForWholeStore(c.File)
	if err != nil {
		return err
	}
	options := backup.Options{Settings: settings, Stopped: c.Stopped, Progress: in.showProgress("Restoring")}
	if options.Config, err = app.LoadConfig(settings); err != nil {
		return err
	}
	source, err := os.Open(c.File)
	if err != nil {
		return program.Usage(err)
	}
	defer source.Close()
	in.sayf("Checking %s.", c.File)
	file, err := backup.Check(source)
	if err == nil && c.Stopped {
		err = file.CheckStopped()
	}
	if err != nil {
		return program.Usagef("restore %s: %w", c.File, err)
	}

	ctx := in.interruptible()
	var restored backup.Restored
	err = app.WithEmptyStore(ctx, settings, func(ctx context.Context, store *jetstream.Store, sync func() error) error {
		options.Sync = sync
		var err error
		restored, err = file.Restore(ctx, store, options)
		return err
	})
	switch {
	case errors.Is(err, jetstream.ErrInUse), errors.Is(err, jetstream.ErrNotEmpty):
		return program.Usage(err)
	case err != nil:
		in.sayf("The restore did not finish; it can be run again.")
		return fmt.Errorf("restore %s: %w", c.File, err)
	case in.JSON:
		in.printJSON(restored)
	default:
		in.printRestored(restored)
	}
	return nil
}

func (in *invocation) printRestored(restored backup.Restored) {
	in.printf("Restored the backup of %s: %d finished turns, %d waiting to run, %d interrupted.",
		restored.At.Local().Format(time.DateTime), restored.Finished, restored.Waiting, restored.Interrupted)
	if restored.Interrupted > 0 {
		in.printf("The interrupted turns may have had side effects. Check each, then run: turnpike replay ID")
		if restored.OtherConfig {
			in.printf("The workers had another config than this command, so some of those may have had no tools.")
		}
	}
	if len(restored.Paused) > 0 {
		in.printf("Still paused: %s.", strings.Join(restored.Paused, ", "))
	}
	retention := time.Duration(restored.RetentionSeconds * float64(time.Second))
	in.printf("The retention is %s. It and the limit on waiting count from now.", retention)
}
