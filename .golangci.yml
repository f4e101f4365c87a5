version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    gocyclo:
      min-complexity: 22
    # Imports point down the floors of docs/architecture.md, never up or sideways.
    depguard:
      rules:
        agreement:
          files: ["**/agreement/**", "!$test"]
          list-mode: lax
          deny: &project [{pkg: parley.example/parley, desc: "it is not on a lower floor"}]
          allow: [parley.example/parley/agreement, parley.example/parley/internal/background, parley.example/parley/internal/partial]
        slottable:
          files: ["**/slottable/**", "**/internal/store/**", "!$test"]
          list-mode: lax
          deny: *project
        templates:
          files: ["**/templates/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - parley.example/parley/agreement
            - parley.example/parley/slottable
            - parley.example/parley/internal/store
            - parley.example/parley/templates
        negotiation:
          files: ["**/negotiation/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - parley.example/parley/agreement
            - parley.example/parley/slottable
            - parley.example/parley/internal/store
            - parley.example/parley/templates
            - parley.example/parley/internal/agenda
            - parley.example/parley/internal/background
            - parley.example/parley/internal/cache
            - parley.example/parley/internal/idempotency
            - parley.example/parley/internal/egress
            - parley.example/parley/internal/keyed
            - parley.example/parley/negotiation
        adapters:
          files: ["**/adapters/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - parley.example/parley/agreement
            - parley.example/parley/slottable
            - parley.example/parley/internal/store
            - parley.example/parley/templates
            - parley.example/parley/internal/egress
            - parley.example/parley/internal/fence
            - parley.example/parley/internal/keyed
            - parley.example/parley/internal/partial
            - parley.example/parley/internal/proctree
            - parley.example/parley/internal/cgroup
            - parley.example/parley/adapters
        metasched:
          files: ["**/metasched/**", "!$test"]
          deny: [{pkg: parley.example/parley/market}, {pkg: parley.example/parley/registry}]
        market:
          files: ["**/market/**", "!$test"]
          deny: [{pkg: parley.example/parley/metasched}, {pkg: parley.example/parley/registry}]
        registry:
          files: ["**/registry/**", "!$test"]
          deny: [{pkg: parley.example/parley/metasched}, {pkg: parley.example/parley/market}]
        below-server:
          files: ["**/metasched/**", "**/market/**", "**/registry/**", "!$test"]
          deny: [{pkg: parley.example/parley/internal/server}]
        below-app:
          files: ["**/metasched/**", "**/market/**", "**/registry/**", "**/internal/server/**", "!$test"]
          deny: [{pkg: parley.example/parley/internal/app}]
        below-conformance:
          files: ["**/metasched/**", "**/market/**", "**/registry/**", "**/internal/server/**", "**/internal/app/**", "!$test"]
          deny: [{pkg: parley.example/parley/conformance}]
        below-cli:
          files: ["!**/cmd/**", "!$test"]
          deny: [{pkg: parley.example/parley/internal/cli}, {pkg: parley.example/parley/internal/testenv}]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [parley.example/parley]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
