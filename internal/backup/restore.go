package backup

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Options configures a restore.
type Options struct {
	Settings settings.Settings
	// Config tells which of the open turns had tools.
	Config *config.Config
	// Stopped is the operator's word that no worker has run on the old store since the backup.
	Stopped  bool
	Progress Progress
	// Sync is jetstream.Restoration.Sync.
	Sync func() error
}

// Restored says what a restore has loaded.
type Restored struct {
	// At is when the backup was taken.
	At time.Time `json:"at"`
	// Finished counts the turns that have ended. Waiting and Interrupted count those that were open.
	Finished    int `json:"finished"`
	Waiting     int `json:"waiting"`
	Interrupted int `json:"interrupted"`
	// Paused lists the paused providers.
	Paused           []string `json:"paused,omitempty"`
	RetentionSeconds float64  `json:"retentionSeconds"`
	// OtherConfig says that the workers had another config than the restore, which was therefore not consulted.
	OtherConfig bool `json:"otherConfig,omitempty"`
}

// CheckStopped returns an error if the backup shows that its system was running.
func (f *File) CheckStopped() error {
	if len(f.snapshot.WorkerConfigs) > 0 {
		return errors.New("workers were running when it was taken, so --stopped does not hold; " +
			"stop them, wait one lease (TURNPIKE_LEASE) and take another backup, or leave the flag out")
	}
	return nil
}

// Restore loads the backup into an empty store that nothing uses.
func (f *File) Restore(ctx context.Context, store *jetstream.Store, options Options) (Restored, error) {
	snapshot := f.snapshot
	digest := policy.Digest(options.Config)
	restored := Restored{
		At: snapshot.At, Paused: snapshot.Paused, RetentionSeconds: snapshot.Retention.Seconds(),
		OtherConfig: slices.ContainsFunc(snapshot.WorkerConfigs, func(other string) bool { return other != digest }),
	}
	effects := sideEffects{config: options.Config, lastSeen: map[setup]bool{}}
	if restored.OtherConfig {
		effects.config = nil
	}
	err := store.Restore(ctx, jetstream.Restoration{
		Snapshot: snapshot,
		Sync:     options.Sync,
		Records:  f.eachRecord(options.Progress),
		Layout: jetstream.Layout{
			Replicas: options.Settings.Replicas, Lease: options.Settings.Lease, Retention: snapshot.Retention,
			StoreBytes: options.Settings.Limits.StoreBytes,
		},
		Observe: func(entry lanes.Entry) {
			effects.observe(entry)
			if entry.Kind == lanes.Finished {
				restored.Finished++
			}
		},
		Resolve: func(last lanes.Entry) (lanes.Entry, bool) {
			next, changed := last.AfterRestore(!options.Stopped && effects.possible(last), snapshot.At, time.Now())
			switch {
			case next.Class == turn.ClassInterrupted:
				restored.Interrupted++
			case next.Kind == lanes.Finished:
				restored.Finished++
			default:
				restored.Waiting++
			}
			return next, changed
		},
	})
	return restored, err
}

func (f *File) eachRecord(progress Progress) iter.Seq2[jetstream.Record, error] {
	return func(yield func(jetstream.Record, error) bool) {
		var done uint64
		for read, err := range f.lines() {
			if err != nil {
				yield(jetstream.Record{}, err)
				return
			}
			if read.Record == nil {
				continue
			}
			progress(done, f.records)
			done++
			if !yield(*read.Record, nil) {
				return
			}
		}
	}
}
