.PHONY: check-cross fuzz-seatbelt

# What can be checked of other systems from Linux: that they compile.
check-cross:
	GOOS=darwin GOARCH=arm64 $(GO) vet -trimpath ./...
	GOOS=windows GOARCH=amd64 $(GO) build -trimpath -o /dev/null ./cmd/tenon

fuzz-seatbelt:
	$(GO) test -run '^$$' -fuzz FuzzRefusal -fuzztime 10s ./seatbelt
