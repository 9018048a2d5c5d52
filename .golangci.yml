version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, exhaustive, lll, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    lll:
      line-length: 120
      tab-width: 4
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
        transcript:
          list-mode: lax
          files: ["${base-path}/transcript/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
          deny: *ours
        client:
          list-mode: lax
          files: ["${base-path}/client/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/internal/retry
            - github.com/turnpike/turnpike/internal/transfer
            - github.com/turnpike/turnpike/internal/watch
          deny: *ours
        lanes:
          list-mode: lax
          files: ["${base-path}/lanes/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/lanes
            - github.com/turnpike/turnpike/internal/clip
            - github.com/turnpike/turnpike/internal/dirlock
            - github.com/turnpike/turnpike/internal/fifo
            - github.com/turnpike/turnpike/internal/logs
            - github.com/turnpike/turnpike/internal/retry
            - github.com/turnpike/turnpike/internal/wake
          deny: *ours
        lanes-are-pure:
          list-mode: lax
          files: ["${base-path}/lanes/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: lanes declares the store it needs}
            - {pkg: os/exec, desc: lanes declares the executor it needs}
        backends:
          list-mode: lax
          files: ["${base-path}/backends/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/transcript
            - github.com/turnpike/turnpike/backends
            - github.com/turnpike/turnpike/internal/clip
            - github.com/turnpike/turnpike/internal/lazyregexp
            - github.com/turnpike/turnpike/internal/mcpsse
            - github.com/turnpike/turnpike/internal/schema
          deny: *ours
        backends-know-no-nats:
          list-mode: lax
          files: ["${base-path}/backends/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: a backend runs without a broker}
        jetstream:
          list-mode: lax
          files: ["${base-path}/jetstream/**", "!$test"]
          allow:
            - github.com/turnpike/turnpike/turn
            - github.com/turnpike/turnpike/lanes
            - github.com/turnpike/turnpike/transcript
            - github.com/turnpike/turnpike/internal/budget
            - github.com/turnpike/turnpike/internal/clip
            - github.com/turnpike/turnpike/internal/logs
            - github.com/turnpike/turnpike/internal/retry
            - github.com/turnpike/turnpike/internal/transfer
            - github.com/turnpike/turnpike/internal/wake
          deny: *ours
        worker:
          list-mode: lax
          files: ["${base-path}/worker/**", "${base-path}/internal/executor/**", "!$test"]
          deny:
            - {pkg: github.com/turnpike/turnpike/internal/dispatcher, desc: a worker meets dispatchers only in the store}
            - {pkg: github.com/turnpike/turnpike/internal/httpapi, desc: a worker serves no callers}
            - {pkg: github.com/turnpike/turnpike/internal/app, desc: the programs import the worker}
        vendor-sdks:
          list-mode: lax
          files: ["!$test"]
          deny:
            - {pkg: github.com/openai/openai-go, desc: it doubles the size and the build of the programs}
            - {pkg: github.com/anthropics/anthropic-sdk-go, desc: it doubles the size and the build of the programs}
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
