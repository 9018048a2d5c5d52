package executor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/retry"
)

const (
	checkDataFolderEvery = time.Second
	// A data folder counts as full with less room than this, which is about what a CLI needs in order to start.
	leastFreeBytes = 4 << 20
	leastFreeFiles = 64
	testWriteBytes = 4096
)

// hostFault is the error of an attempt that failed while the worker's data folder was unusable.
type hostFault struct{ error }

func (f hostFault) Unwrap() error { return f.error }

// dataFolder is what the worker knows of the folder in which its CLIs keep their files.
type dataFolder struct {
	// checking keeps the findings in order. Heartbeats never wait for it, since the folder may be on a stalled mount.
	checking sync.Mutex
	// problem is nil while the folder is usable.
	problem atomic.Pointer[string]
}

// Withdrawn implements claimer.Executor.
func (e *executor) Withdrawn() string {
	if problem := e.dataFolder.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

func (e *executor) watchDataFolder() {
	_ = e.checkDataFolder(inspectFolder) // Withdrawn reports what the checks find.
	e.background.Go(func() {
		for retry.Sleep(e.ctx, checkDataFolderEvery) {
			_ = e.checkDataFolder(e.inspectAheadOfNeed)
		}
	})
}

// inspectAheadOfNeed is inspectFolder for when no turn has asked for room. A process that is running already can often
// answer without any, so a worker with such processes and no other to take over goes on until a turn needs room.
func (e *executor) inspectAheadOfNeed(folder string) error {
	err := inspectFolder(folder)
	if errors.Is(err, unix.ENOSPC) && e.pool.HasProcesses() && e.fleet.SoleWorker() {
		return nil
	}
	return err
}

// blameHost returns an attempt's error as a hostFault if the data folder is unusable. The error's own words do not
// count: CLIs report a full disk in many ways, and a caller can make a CLI say anything.
func (e *executor) blameHost(err error) error {
	if isHostFault(err) || e.checkDataFolder(tryFolder) == nil {
		return err
	}
	return hostFault{err}
}

func isHostFault(err error) bool { return errors.As(err, new(hostFault)) }

// checkDataFolder withdraws the worker, and returns a hostFault, if check finds its data folder unusable. A worker
// that has withdrawn comes back once it can write there.
func (e *executor) checkDataFolder(check func(folder string) error) error {
	e.dataFolder.checking.Lock()
	defer e.dataFolder.checking.Unlock()
	wasWithdrawn := e.Withdrawn() != ""
	if wasWithdrawn {
		check = tryFolder
	}
	err := check(e.settings.DataDir)
	if err == nil {
		if wasWithdrawn {
			e.comeBack()
		}
		return nil
	}
	problem := clip.Text(fmt.Sprintf("worker %s has withdrawn until its data folder is usable: %v",
		e.settings.WorkerName, err), maxProblemBytes)
	e.dataFolder.problem.Store(&problem)
	if !wasWithdrawn {
		e.log.Error().Err(err).Str("folder", e.settings.DataDir).Msg("withdrew, because the data folder is unusable")
		e.offersChanged.Raise()
		// Idle processes take up room, and may have lost their files.
		for _, id := range e.snapshot.Load().providerIDs {
			e.pool.DropProvider(id)
		}
	}
	return hostFault{errors.New(problem)}
}

func (e *executor) comeBack() {
	e.dataFolder.problem.Store(nil)
	e.log.Info().Msg("the data folder is usable again")
	e.offersChanged.Raise()
	for _, provider := range e.snapshot.Load().providers {
		provider.standing.recheck.Raise()
	}
}

// inspectFolder finds a folder that is gone, read-only or full, without writing to it.
func inspectFolder(folder string) error {
	var disk unix.Statfs_t
	if err := unix.Access(folder, unix.W_OK); err != nil {
		return err
	}
	if err := unix.Statfs(folder, &disk); err != nil {
		return err
	}
	freeBlocks := disk.Bavail
	if os.Geteuid() == 0 {
		freeBlocks = disk.Bfree
	}
	// A file system that does not count blocks or files reports a total of 0.
	lacksBytes := disk.Blocks > 0 && freeBlocks*uint64(disk.Bsize) < leastFreeBytes
	if lacksBytes || disk.Files > 0 && disk.Ffree < leastFreeFiles {
		return unix.ENOSPC
	}
	return nil
}

// tryFolder also writes to the folder, which finds a quota or a failing disk. It makes the subfolders that it needs,
// but never the folder itself, whose absence may mean that a disk is not mounted.
func tryFolder(folder string) error {
	if err := inspectFolder(folder); err != nil {
		return err
	}
	for _, name := range []string{cacheFolder, processesFolder} {
		if err := tryWriting(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}

func tryWriting(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, "write-test-")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, testWriteBytes))
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
