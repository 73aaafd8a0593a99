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

# Each fuzz target takes one core, so -j runs as many at once. Shrinking a new
# input would otherwise take up to a minute of the target's time.
FUZZTIME ?= 10m
fuzz:
	@targets=$$(git grep -hoP '(?<=^func )Fuzz\w+' -- '*_test.go') && $(MAKE) --no-print-directory $$targets
Fuzz%:
	$(GO) test -trimpath -run '^$$' -fuzz '^$@$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 20x -parallel 1 \
		./$(dir $(shell git grep -lw 'func $@' -- '*_test.go'))
