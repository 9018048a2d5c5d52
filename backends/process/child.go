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

// Child is a running CLI. Its methods may be called concurrently, but only one goroutine may read at a time.
// It holds no descriptor or goroutine once Done is closed.
type Child struct {
	link  *link
	mark  mark
	pid   int // 0 if the child had ended by the time Start returned
	reply chan message

	stdin   *os.File // nil without Spec.Stdin
	writing chan struct{}
	written atomic.Int64
	refused atomic.Bool
	stdout  *lineQueue
	stderr  tail
	outputs [2]*os.File
	pumps   sync.WaitGroup

	stop sync.Once
	exit Exit
	done chan struct{}
}

// newChild also returns the far ends of the child's stdin, stdout and stderr.
func newChild(l *link, withStdin bool) (*Child, [filesToStart]*os.File, error) {
	c := &Child{
		link: l, reply: make(chan message, 1), writing: make(chan struct{}, 1), stdout: newLineQueue(), done: make(chan struct{}),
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

// finish collects what is left in the pipes, without waiting for anyone who still holds them.
func (c *Child) finish(exit Exit) {
	c.CloseStdin()
	for _, output := range c.outputs {
		_ = output.SetReadDeadline(time.Unix(1, 0)) // Fails once the pump has closed it.
	}
	c.stdout.unbound()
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
		_ = c.stdin.SetWriteDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	n, err := c.stdin.Write(data)
	c.written.Add(int64(n))
	if !stop() {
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

// ReadLine returns the next line of stdout, with its newline if it had one; the caller may keep it. The error is
// io.EOF at the end, also when a grandchild holds the pipe, and ErrLineTooLong from a line past 64 MiB on.
// When ctx ends it returns the cause, and no output is lost. EOF may come before Done.
func (c *Child) ReadLine(ctx context.Context) ([]byte, error) { return c.stdout.next(ctx, true) }

// ReadSome is ReadLine for whatever has arrived, up to 64 KiB. A piece may hold many lines, and end inside a character.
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

// RSS returns the resident bytes of the child and its descendants, since a CLI is often a launcher's child.
// It is 0 after Done.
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
		_ = c.link.send(message{kind: kindStop, child: c.mark}) // The child ends with its guard.
		<-c.done
	})
}
