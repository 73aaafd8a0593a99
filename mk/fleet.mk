.PHONY: test-fleet bench-fleet

# Kills a broker, a collector and a host ten times over. Needs root and nats-server.
test-fleet:
	TENON_TEST_KILLS=10 $(GO) test -trimpath -count 1 -timeout 30m -v ./tests/fleet

bench-fleet:
	TENON_TEST_PATIENCE=10m $(GO) test -trimpath -timeout 30m -run '^$$' -bench . -benchtime 1x ./tests/fleet
