version: "2"
run:
  timeout: 15m
  build-tags: [agents, apidocs, bench, man, peers, slow, vm]
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [initiales, vulnerabilites] # French, in the guard's phrases
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
