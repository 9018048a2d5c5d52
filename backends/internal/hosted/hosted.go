// Package hosted is the driver that all API providers share. It handles keys, HTTP and failures. Each vendor's package
// supplies the format of the request and the response, as a Vendor.
package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Vendor is one API format, and the company that it comes from.
type Vendor struct {
	// ID is the one provider that may take its key from KeyVariable. It is empty if none may.
	ID string
	// URL is the base URL of the vendor's own API.
	URL string
	// KeyVariable and URLVariable are the environment variables in which the vendor's own tools look for a key and
	// for another base URL.
	KeyVariable, URLVariable string
	// ForcesCalls says that the format can make a model call a function.
	ForcesCalls bool
	// Supports says how much of a setup a model takes.
	Supports func(Model, backends.Setup) Support
	// Ask makes one streaming request, and gives the text to the call's Stream. It fails if the response is cut off.
	Ask func(ctx context.Context, call *Call) (Answer, error)
}

// Backend returns a provider that speaks the vendor's format.
func (v Vendor) Backend(id string, api backends.API) backends.Backend {
	// A config that spells out the vendor's own address, with or without /v1, does not name a custom server.
	if withoutV1(api.BaseURL) == withoutV1(v.URL) {
		api.BaseURL = ""
	}
	return backends.Backend{
		ID: id, Models: api.Models,
		Defaults:  backends.Config{Serialize: new(false), SideEffects: new(false)},
		NewDriver: func(backends.Config) backends.Driver { return &driver{vendor: v, id: id, api: api} },
	}
}

type driver struct {
	vendor Vendor
	id     string
	api    backends.API
}

func (d *driver) Traits() backends.Traits {
	return backends.Traits{
		TakesHistory: true, Confined: true, TakesSystem: true,
		Functions: true, FunctionNames: functionNames, ForcesCalls: d.vendor.ForcesCalls,
		TakesSchema: true, LimitsTokens: true,
		TakesPDF: true, // It depends on the model, so Run decides.
		Ignores: func(setup backends.Setup) []turn.Option {
			return d.vendor.Supports(d.model(setup), setup).ignored(setup)
		},
		Hides: func(backends.Policy) bool { return true }, // The model has no tool that reads a file.
	}
}

func (d *driver) model(setup backends.Setup) Model {
	name := setup.Model
	configured := d.api.MaxTokens[name]
	declared, isListed := d.api.Abilities[name]
	if !isListed {
		declared = d.api.Abilities[""]
	}
	return Model{
		Name: name, URL: cmp.Or(d.api.BaseURL, d.vendor.URL), AtVendor: d.api.BaseURL == "",
		MaxTokens:     min(cmp.Or(setup.MaxTokens, configured), cmp.Or(configured, setup.MaxTokens)),
		ContextWindow: d.api.ContextWindows[name], Declared: declared,
	}
}

func (d *driver) setting(key string) string { return "models.providers." + d.id + "." + key }

// key returns the key and where it comes from. Only a custom server may have none.
func (d *driver) key(host backends.Host) (key, source string, err error) {
	v := d.vendor
	key = strings.TrimSpace(d.api.Key)
	switch {
	case d.api.Problem != "":
		return "", "", errors.New(d.api.Problem)
	case key != "":
		return key, cmp.Or(d.api.KeySource, d.setting("apiKey")), nil
	case d.api.BaseURL != "":
		return "", "", nil
	case d.id != v.ID:
		return "", "", fmt.Errorf("%s has no key; set %s, or %s for a server that needs none",
			d.id, d.setting("apiKey"), d.setting("baseUrl"))
	}
	key = strings.TrimSpace(backends.Getenv(host.Env, v.KeyVariable))
	if key == "" {
		return "", "", fmt.Errorf("%s has no key; set %s in the worker's environment, or %s",
			d.id, v.KeyVariable, d.setting("apiKey"))
	}
	otherURL := strings.TrimRight(backends.Getenv(host.Env, v.URLVariable), "/")
	if otherURL != "" && otherURL != v.URL {
		return "", "", fmt.Errorf("%s is set, so %s may be another server's key; set %s and %s to say which goes where",
			v.URLVariable, v.KeyVariable, d.setting("baseUrl"), d.setting("apiKey"))
	}
	return key, v.KeyVariable, nil
}

// Probe sends no request. If it did, a server that is down when the worker starts would make the worker stop offering
// the provider, where only an attempt should fail.
func (d *driver) Probe(_ context.Context, host backends.Host) (backends.Install, error) {
	address, err := url.Parse(cmp.Or(d.api.BaseURL, d.vendor.URL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return backends.Install{}, fmt.Errorf("%s is no http or https address; write one like %s",
			d.setting("baseUrl"), d.vendor.URL)
	}
	_, _, err = d.key(host)
	return backends.Install{Path: address.Scheme + "://" + address.Host + address.Path}, err
}

func (d *driver) Login(host backends.Host) backends.Login {
	key, source, err := d.key(host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	// A gateway may take its key in a header of its own.
	for _, name := range slices.Sorted(maps.Keys(d.api.Headers)) {
		key += "\n" + d.api.Headers[name]
	}
	if key == "" {
		return backends.Login{}
	}
	return backends.Login{Identity: turn.Hash(d.api.BaseURL + "\n" + key), Source: cmp.Or(source, d.setting("headers"))}
}

func (d *driver) Start(_ context.Context, launch backends.Launch) (backends.Process, error) {
	key, source, err := d.key(launch.Host)
	if err != nil {
		return nil, backends.Reported(turn.ClassAuth, "%v", err)
	}
	return &session{driver: d, key: key, keySource: source, setup: launch.Setup}, nil
}
