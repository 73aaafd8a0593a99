# Measures the read guard beside an empty program, rg and an unscreened build. Needs root.
.PHONY: bench-guard
bench-guard:
	GOROOT=$$(go env GOROOT) go test -run '^$$' -bench . ./internal/guard
	go test -run '^$$' -bench Guard -benchtime 20s ./tests/integration
