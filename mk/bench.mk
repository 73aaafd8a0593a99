# Measures Tenon beside its peers; see docs/performance.md. Service mode needs root.
# BENCH picks rows, as in: make bench BENCH=StartUp
BENCH ?= .
.PHONY: bench bench-peers stress fuzz
bench:
	$(GO) test -trimpath -tags bench -count 1 -timeout 1h -v -run 'TestMeasure($(BENCH))' ./tests/bench

# Rows leave out a peer that is not installed.
bench-peers:
	tests/bench/install-peers

SANDBOXES ?= 20000
stress:
	$(GO) test -trimpath -count 1 -timeout 1h -v -run TestStress ./tests/integration -sandboxes $(SANDBOXES)

# Runs every fuzz target in turn.
FUZZTIME ?= 10m
fuzz:
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		$(GO) test -trimpath -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit; \
	done
