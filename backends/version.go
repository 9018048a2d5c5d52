package backends

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// versionTimeout leaves room for a Node CLI on a busy host.
const versionTimeout = time.Minute

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// ProbeVersion finds the command and asks it for its --version, refusing one older than oldest. The answer is kept in
// Host.CacheDir until the file changes.
func ProbeVersion(ctx context.Context, host Host, providerID string, config Config, oldest string) (Install, error) {
	path, err := config.LookPath(providerID, host.Env)
	if err != nil {
		return Install{}, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return Install{}, fmt.Errorf("%w; check %s", err, commandSetting(providerID))
	}
	cache := filepath.Join(host.CacheDir, "version-"+turn.Hash(path))
	stamp := fmt.Sprintf("%d %d ", file.Size(), file.ModTime().UnixNano())
	cached, _ := os.ReadFile(cache) // Any failure is a miss.
	// A cached version that is too old is asked for again. The command may be a version manager's shim, a file that
	// stays the same when the CLI is upgraded.
	version, fresh := strings.CutPrefix(string(cached), stamp)
	if fresh && versionPattern.MatchString(version) && !versionBefore(version, oldest) {
		return Install{Path: path, Version: version}, nil
	}

	version, err = askVersion(ctx, host, config, path)
	if err != nil {
		return Install{}, fmt.Errorf("%w; repair the CLI, or check %s", err, commandSetting(providerID))
	}
	if versionBefore(version, oldest) {
		return Install{}, fmt.Errorf(
			"%s is version %s, and %s needs %s or newer; upgrade it, or set %s to a newer one",
			path, version, providerID, oldest, commandSetting(providerID))
	}
	if host.CacheDir != "" {
		_ = os.WriteFile(cache, []byte(stamp+version), 0o600) // Without the cache, the next start is only slower.
	}
	return Install{Path: path, Version: version}, nil
}

func askVersion(ctx context.Context, host Host, config Config, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	spec := process.Spec{Path: path, Args: []string{"--version"}, Env: config.Environ(host.Env), Dir: host.CacheDir}
	output, err := host.Guard.Output(ctx, spec)
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", path, err)
	}
	version := versionPattern.FindString(output)
	if version == "" {
		return "", fmt.Errorf("%s --version printed %.100q, which holds no version", path, output)
	}
	return version, nil
}

func versionBefore(version, other string) bool {
	return slices.Compare(versionNumbers(version), versionNumbers(other)) < 0
}

func versionNumbers(version string) (numbers []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, _ := strconv.Atoi(part) // What is no number counts as 0.
		numbers = append(numbers, number)
	}
	return numbers
}
