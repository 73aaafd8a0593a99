.PHONY: test-toolchains
# Builds and tests some of Tenon's own packages inside a sandbox, from a cold cache.
test-toolchains:
	go test -tags slow -timeout 40m -run TestGoBuildsAndTestsTenon ./tests/integration
