export CGO_ENABLED := 0
GO ?= go

.PHONY: all test lint clean
all:
	$(GO) build -trimpath -o bin/ ./cmd/...

test: all
	$(GO) tool gotestsum --format pkgname -- -trimpath -timeout 30m ./...

# The linter's cache holds absolute paths, so checkouts cannot share one.
lint: check-console
	$(GO) build -trimpath ./...
	$(GO) vet -trimpath ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/lint" golangci-lint run

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)
