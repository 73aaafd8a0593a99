//go:build !amd64

package guard

func classify(b *block) (letters uint64, high bool) { return classifyPortably(b) }
