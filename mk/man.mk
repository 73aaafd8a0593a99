.PHONY: man completions
# The pages' date comes from SOURCE_DATE_EPOCH, if that is set.
man:
	mkdir -p dist/man
	$(GO) run -trimpath -tags man ./cmd/tenon man dist/man

completions: all
	mkdir -p dist/completions
	bin/tenon completion bash >dist/completions/tenon
	bin/tenon completion zsh >dist/completions/_tenon
	bin/tenon completion fish >dist/completions/tenon.fish
