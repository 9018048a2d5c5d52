package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// longAgo is a deadline that interrupts a read or a write at once.
var longAgo = time.Unix(1, 0)

// Child is a running CLI. Its methods may be called concurrently, but only one goroutine may read at a time.
// It holds no descriptor or goroutine once Done is closed.
type Child struct {
	link *link
	mark mark
	pid  int // 0 if the child had ended by the time Start returned
	// reply receives the guard's first report about the child.
	reply chan message

	stdin *os.File // nil without Spec.Stdin
	// writing is a lock on stdin for which a Write can stop waiting.
	writing chan struct{}
	// written and refused are what Input reports.
	written atomic.Int64
	refused atomic.Bool

	stdout *lineQueue
	stderr tail
	// outputs are the pipes of stdout and stderr, and pumps the goroutines that read them.
	outputs [2]*os.File
	pumps   sync.WaitGroup

	stop sync.Once
	exit Exit
	done chan struct{}
}

// newChild makes the pipes of a child that is yet to start. It also returns the child's own ends of stdin, stdout and
// stderr, for the guard process.
func newChild(l *link, withStdin bool) (*Child, [filesToStart]*os.File, error) {
	c := &Child{
		link:    l,
		reply:   make(chan message, 1),
		writing: make(chan struct{}, 1),
		stdout:  newLineQueue(),
		done:    make(chan struct{}),
	}
	var theirs [filesToStart]*os.File
	var errs [filesToStart]error
	if withStdin {
		theirs[0], c.stdin, errs[0] = os.Pipe()
	} else {
		theirs[0], errs[0] = os.Open(os.DevNull)
	}
	c.outputs[0], theirs[1], errs[1] = os.Pipe()
	c.outputs[1], theirs[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		for _, file := range append(theirs[:], c.stdin, c.outputs[0], c.outputs[1]) {
			file.Close()
		}
		return nil, theirs, err
	}
	c.pumps.Go(func() {
		pump(c.outputs[0], c.stdout.add)
		c.stdout.end()
	})
	c.pumps.Go(func() { pump(c.outputs[1], c.stderr.add) })
	return c, theirs, nil
}

// finish records that the child has ended. It collects what is left in the pipes, and does not wait for their end,
// since a process outside the guard's reach may still hold them open.
func (c *Child) finish(exit Exit) {
	c.CloseStdin()
	for _, output := range c.outputs {
		_ = output.SetReadDeadline(longAgo) // Fails once the pump has closed it.
	}
	c.stdout.liftLimit()
	c.pumps.Wait()
	c.exit = exit
	close(c.done)
}

// Write sends data to the child's stdin, whole. It gives up when ctx ends or the child does.
func (c *Child) Write(ctx context.Context, data []byte) error {
	if c.stdin == nil {
		return errors.New("write to a child that was started without Stdin")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.stdin.SetWriteDeadline(longAgo)
		close(interrupted)
	})
	n, err := c.stdin.Write(data)
	c.written.Add(int64(n))
	if !stop() { // The deadline is being set, and must not fail the next Write.
		<-interrupted
		_ = c.stdin.SetWriteDeadline(time.Time{})
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return context.Cause(ctx)
	case err != nil:
		c.refused.Store(true)
		return fmt.Errorf("the CLI's stdin is closed: %w", err)
	}
	return nil
}

// Input returns how many bytes stdin has taken, and whether a Write has found it closed.
// Together they can prove that a prompt never reached the child.
func (c *Child) Input() (written int64, refused bool) { return c.written.Load(), c.refused.Load() }

// CloseStdin ends the child's input, and any Write in progress.
func (c *Child) CloseStdin() { c.stdin.Close() }

// ReadLine returns the next line of stdout, with its newline if it had one. The caller may keep the line.
//
// At the end of the output the error is io.EOF, even if another process still holds the pipe. That may come before
// Done. Once a line passes 64 MiB, every call returns ErrLineTooLong. When ctx ends, the error is its cause, and no
// output is lost.
func (c *Child) ReadLine(ctx context.Context) ([]byte, error) { return c.stdout.next(ctx, true) }

// ReadSome is like ReadLine, but returns whatever has arrived, up to 64 KiB. That may be many lines, and may end inside
// a character.
func (c *Child) ReadSome(ctx context.Context) ([]byte, error) { return c.stdout.next(ctx, false) }

// Done is closed once the child and all its descendants are gone. Unread output stays readable.
func (c *Child) Done() <-chan struct{} { return c.done }

// Exited reports whether Done is closed.
func (c *Child) Exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Exit waits for Done, and returns how the child ended.
func (c *Child) Exit() Exit {
	<-c.done
	return c.exit
}

// Stderr returns the last 64 KiB of stderr so far, as valid UTF-8. After Done nothing more is added.
func (c *Child) Stderr() string { return c.stderr.String() }

// RSS returns the resident memory of the child, in bytes, or 0 after Done. Its descendants count too, since the child
// is often only a launcher.
func (c *Child) RSS() int64 {
	if c.Exited() {
		return 0
	}
	return residentBytes(c.pid)
}

// Stop closes stdin and sends SIGTERM, then SIGKILL two seconds later. It returns after Done.
func (c *Child) Stop() {
	c.stop.Do(func() {
		if c.Exited() {
			return
		}
		defer c.link.killIfHung().Stop()
		c.CloseStdin()
		_ = c.link.send(message{kind: kindStop, child: c.mark}) // If the guard has died, so has the child.
		<-c.done
	})
}
