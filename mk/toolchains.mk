.PHONY: test-toolchains
test-toolchains: ## build and test Tenon itself inside a sandbox, from a cold cache
	go test -tags slow -timeout 40m -run TestGoBuildsAndTestsTenon ./tests/integration
