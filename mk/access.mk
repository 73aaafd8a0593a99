.PHONY: api-docs check-api-docs bench-access test-access-race

# Rewrites the generated part of docs/api.md from the method table.
api-docs:
	$(GO) test -trimpath -tags apidocs ./internal/server -run TestReference -update

check-api-docs:
	$(GO) test -trimpath -tags apidocs ./internal/server -run TestReference

bench-access:
	$(GO) test -trimpath ./internal/server -run '^$$' -bench 'GrantCheck|ConnectAndInitialize'

# The race detector needs cgo, which nothing else does.
test-access-race:
	CGO_ENABLED=1 $(GO) test -trimpath -race ./internal/server ./internal/rpc ./internal/oidc
