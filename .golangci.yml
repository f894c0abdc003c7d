version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forcetypeassert
    - gochecknoinits
    - gocritic
    - gosec
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    gosec:
      # lbctl's job is to run a program, open files and dial addresses that its user names,
      # and HAProxy reads its files through their group.
      excludes: [G204, G302, G304, G306, G702, G703, G704]
    lll:
      line-length: 130
      tab-width: 4
    modernize:
      disable: [stringsbuilder]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: _test\.go
        text: "G404" # random tests are seeded
      - path: _test\.go
        linters: [lll, unparam]
      - path: internal/test/testbed/|_test\.go
        text: "G705" # test backends echo on purpose
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/lbctl/lbctl]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
