package main

import "github.com/turnpike/turnpike/internal/app"

type serveCommand struct{}

func (serveCommand) Run() error { return app.Serve(app.DispatcherAndWorker) }
