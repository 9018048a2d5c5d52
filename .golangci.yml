version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, exhaustive, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true
    errcheck:
      # Printing to a terminal or a buffer has no one to report a failure to.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      # Imports point inward. In lax mode the longest matching prefix wins, so each rule lists what it allows of ours.
      rules:
        turn:
          list-mode: lax
          files: ["${base-path}/turn/**", "!$test"]
          deny: &ours
            - {pkg: github.com/turnpike/turnpike, desc: see the layout in docs/development.md}
        vocabulary-only:
          list-mode: lax
          files: ["${base-path}/lanes/**", "${base-path}/transcript/**", "${base-path}/client/**", "!$test"]
          allow: [github.com/turnpike/turnpike/turn]
          deny: *ours
        lanes:
          list-mode: lax
          files: ["${base-path}/lanes/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: lanes declares the store it needs}
            - {pkg: os/exec, desc: lanes declares the runner it needs}
        backends:
          list-mode: lax
          files: ["${base-path}/backends/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/transcript
            - github.com/turnpike/turnpike/backends
          deny: *ours
        jetstream:
          list-mode: lax
          files: ["${base-path}/jetstream/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/lanes
            - github.com/turnpike/turnpike/transcript
          deny: *ours
        worker:
          list-mode: lax
          files: ["${base-path}/worker/**", "!$test"]
          allow: [github.com/turnpike/turnpike/internal/config]
          deny:
            - {pkg: github.com/turnpike/turnpike/internal, desc: a worker needs only the config}
        nats-server:
          list-mode: lax
          files: ["!${base-path}/jetstream/embedded/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io/nats-server, desc: only jetstream/embedded links the server}
  exclusions:
    # An unchecked Close or Remove while cleaning up leaves nothing to do; an unchecked ack is never exempt.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
