package integration

import (
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

// mock starts the vendors' mock API for the length of the test.
func (w *world) mock() *mockapi.Server {
	mock := mockapi.Start()
	w.t.Cleanup(mock.Close)
	return mock
}

// login makes a scratch home in which a real CLI is logged in to the mock with key, and adds the CLI's backend to the
// config. Give the home's Env to the worker that is to use it.
func (w *world) login(home string, mock *mockapi.Server, cli realcli.CLI, key string) realcli.Home {
	w.t.Helper()
	realcli.Require(w.t)
	made, err := realcli.NewHome(w.path("home-"+home), mock.URL)
	check.Must(w.t, err)
	w.config.Backends[cli.Provider], err = made.Login(cli, key)
	check.Must(w.t, err)
	return made
}

func modelOf(cli realcli.CLI) string { return cli.Provider + "/" + cli.Model }
