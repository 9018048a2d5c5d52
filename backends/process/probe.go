package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Output runs a short probe, such as --version, and returns its stdout. Any exit status but 0 is an error that
// quotes stderr.
func (g *Guard) Output(ctx context.Context, spec Spec) (stdout string, err error) {
	const mostOutput, mostQuoted = 1 << 20, 2000
	child, err := g.Start(spec)
	if err != nil {
		return "", err
	}
	defer child.Stop()
	child.CloseStdin()

	var output strings.Builder
	for {
		line, err := child.ReadLine(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", fmt.Errorf("run %s: %w", spec.Path, err)
		}
		if output.Len()+len(line) > mostOutput {
			return "", fmt.Errorf("run %s: it printed more than 1 MiB", spec.Path)
		}
		output.Write(line)
	}
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("run %s: %w", spec.Path, context.Cause(ctx))
	case <-child.Done():
	}
	exit := child.Exit()
	if exit.Code != 0 {
		stderr := strings.TrimSpace(child.Stderr())
		return output.String(), fmt.Errorf("run %s: %s: %.*s", spec.Path, exit, mostQuoted, stderr)
	}
	return output.String(), nil
}
