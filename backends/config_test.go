package backends_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

type (
	config = backends.Config
	words  = []string
)

func custom(t testing.TB, c config) registry.Provider {
	t.Helper()
	return driverrig.Resolve(t, backends.Backend{ID: "my-cli"}, c)
}

// fill gives every field a value, so that a key which the merge forgets shows.
func fill(value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"A": "b"}))
	case reflect.String:
		value.SetString("x")
	default:
		value.Set(reflect.ValueOf(1).Convert(value.Type()))
	}
}

func TestResolveKeepsEveryKeyOfEitherSide(t *testing.T) {
	t.Parallel()
	var full config
	fill(reflect.ValueOf(&full).Elem())
	for _, sides := range [][2]config{{full, {}}, {{}, full}} {
		var merged config
		backend := backends.Backend{
			Defaults: sides[0], NormalizeConfig: func(c config) config { merged = c; return config{} },
		}
		driverrig.Resolve(t, backend, sides[1])
		if !reflect.DeepEqual(merged, full) {
			t.Errorf("merged\n%+v\nwant\n%+v", merged, full)
		}
	}
}

func TestResolveLaysTheUsersConfigOverTheDefaults(t *testing.T) {
	t.Parallel()
	backend := backends.Backend{Defaults: config{
		Command: "a", Args: words{"x"}, ResumeArgs: words{"{sessionId}"}, ResumeOutput: "text",
		Env: map[string]string{"A": "1", "B": "1"}, ClearEnv: words{"C"},
	}}
	user := config{Args: words{}, Env: map[string]string{"B": "2"}, ClearEnv: words{"D"}}
	got := driverrig.Resolve(t, backend, user).Config
	want := config{Command: "a", Args: words{}, Env: map[string]string{"A": "1", "B": "2"}, ClearEnv: words{"C", "D"}}
	if !reflect.DeepEqual(got, want) || backend.Defaults.Env["B"] != "1" {
		t.Errorf("got %+v", got)
	}
}

func TestResolveNamesTheBadKey(t *testing.T) {
	t.Parallel()
	for key, c := range map[string]config{
		"output":                    {Output: "yaml"},
		"maxConcurrent":             {Serialize: new(true), MaxConcurrent: 4},
		"maxPromptArgChars":         {MaxPromptArgChars: -1},
		"env":                       {Env: map[string]string{"A=B": ""}},
		"args[0]":                   {Args: words{"\x00"}},
		"args[1]":                   {Args: words{"-c", "echo {prompt}"}},
		"args":                      {Args: words{"{sessionId}"}, SessionMode: "existing"},
		"resumeArgs":                {ResumeArgs: words{"--continue"}},
		"sessionArgs":               {SessionArgs: words{"--session"}},
		"systemPromptFileConfigArg": {SystemPromptFileConfigArg: "-c"},
		"textTransforms.output[0].from": {
			TextTransforms: backends.Transforms{Output: []backends.Replacement{{From: "(?=x)"}}},
		},
		"reliability.watchdog.fresh.minMs": {
			Reliability: backends.Reliability{
				Watchdog: backends.Watchdogs{Fresh: backends.Watchdog{MinMs: 2, MaxMs: 1}},
			},
		},
	} {
		c.Command = "cli"
		_, err := registry.Resolve(backends.Backend{}, c)
		if field, ok := errors.AsType[*backends.FieldError](err); !ok || field.Key != key {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestConfigDerivesEnvironmentWidthAndModel(t *testing.T) {
	t.Parallel()
	c := config{
		ClearEnv: words{"A_*", "B"}, Env: map[string]string{"A_KEY": "set", "C": "2", "D": "2"},
		ModelAliases: map[string]string{"big": "b-1"},
	}
	got := c.Environ(words{"A_KEY=1", "A_URL=1", "B=1", "BB=1", "C=1"}, "D=3")
	if !slices.Equal(got, words{"BB=1", "A_KEY=set", "C=2", "D=3"}) {
		t.Errorf("environment %q", got)
	}
	if c.Model("BIG") != "b-1" || c.Model("Other") != "Other" {
		t.Errorf("models %q and %q", c.Model("BIG"), c.Model("Other"))
	}
	for want, c := range map[int]config{1: {}, 3: {MaxConcurrent: 3}, 0: {Serialize: new(false)}} {
		if c.Width() != want {
			t.Errorf("width %d, want %d", c.Width(), want)
		}
	}
}

func TestProbeNamesTheSettingOfAMissingCommand(t *testing.T) {
	t.Parallel()
	for _, command := range (words{"", "no-such-cli", "/no/such/cli", "sh -c x", t.TempDir()}) {
		_, err := custom(t, config{Command: command}).Driver.Probe(t.Context(), backends.Host{Env: words{"PATH=/bin"}})
		if err == nil || !strings.Contains(err.Error(), "cliBackends.my-cli.command") {
			t.Errorf("%q: %v", command, err)
		}
	}
}

func TestProbeVersionAsksOnceAndRefusesAnOlderCLI(t *testing.T) {
	t.Parallel()
	rig, dir := driverrig.NewWorker(t), t.TempDir()
	c := config{Command: "cli", Env: map[string]string{"PATH": dir}}
	install := func(version string) {
		script := "#!/bin/sh\necho >>\"$0.calls\"; echo cli " + version
		check.Must(t, os.WriteFile(filepath.Join(dir, "cli"), []byte(script), 0o700))
	}
	install("1.10.0")
	for range 2 {
		got, err := backends.ProbeVersion(t.Context(), rig.Host, "p", c, "1.9.0")
		if err != nil || got.Version != "1.10.0" {
			t.Fatalf("got %+v, %v", got, err)
		}
	}
	calls, _ := os.ReadFile(filepath.Join(dir, "cli.calls"))
	if len(calls) != 1 {
		t.Errorf("asked %d times", len(calls))
	}
	install("1.8.0")
	_, err := backends.ProbeVersion(t.Context(), rig.Host, "p", c, "1.9.0")
	if err == nil || !strings.Contains(err.Error(), "1.8.0") {
		t.Errorf("an older CLI gave %v", err)
	}
}
