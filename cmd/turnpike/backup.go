package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/backup"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
)

// progressGap is the time between two lines of progress.
const progressGap = 2 * time.Second

type backupCommands struct {
	Backup  backupCommand  `cmd:"" help:"Write a snapshot of the store to a file."`
	Restore restoreCommand `cmd:"" help:"Load a backup into an empty store."`
}

type backupCommand struct {
	File string `arg:"" help:"The file to write. One that exists is replaced once the backup is whole."`
}

func (c backupCommand) Run(in *invocation) error {
	settings, err := in.settingsForWholeStore(c.File)
	if err != nil {
		return err
	}
	ctx := in.interruptible()
	var written backup.Written
	var damage []string
	err = app.WithStore(ctx, settings, func(ctx context.Context, store *jetstream.Store) (err error) {
		if damage, err = store.FindDamage(ctx); err != nil {
			return err
		}
		file := c.File
		if len(damage) > 0 {
			file += ".damaged" // The file that is there may be the one to restore.
		}
		written, err = backup.Write(ctx, store, file, in.showProgress("Backing up"))
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("back up to %s: %w", c.File, err)
	case len(damage) > 0:
		return fmt.Errorf("the store is damaged, so the backup went to %s and not to %s: %s; "+
			"restore an earlier backup, or accept the loss with `turnpike status --dismiss-damage`",
			written.File, c.File, strings.Join(damage, "; "))
	case in.JSON:
		in.printJSON(written)
	default:
		in.printf("Wrote %s: %d records in %.1f MB.", written.File, written.Records, float64(written.Bytes)/1e6)
	}
	return nil
}

// settingsForWholeStore refuses the arguments that would promise something else than a file with every account's turns.
func (in *invocation) settingsForWholeStore(file string) (settings.Settings, error) {
	switch {
	case in.Account != "":
		return settings.Settings{}, program.Usagef("a backup covers every account; leave --account out")
	case file == "" || file[0] == '-':
		return settings.Settings{}, program.Usagef("%q is no file's name; give one such as turnpike.backup", file)
	default:
		return app.LoadSettings()
	}
}

// showProgress prints a line for the first record, and then one from time to time.
func (in *invocation) showProgress(doing string) backup.Progress {
	var shown time.Time
	return func(done, total uint64) {
		if time.Since(shown) >= progressGap {
			shown = time.Now()
			in.sayf("%s: %d of %d records.", doing, done, max(done, total))
		}
	}
}
