# Measures the gateway beside direct loopback. Needs root.
.PHONY: bench-gateway
bench-gateway:
	$(GO) test -run '^$$' -bench 'Stream|Connection' -count 5 ./internal/gateway
	$(GO) test -run '^$$' -bench Setup -benchtime 100x -count 5 ./internal/gateway
