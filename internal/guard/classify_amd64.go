package guard

// classify is [classifyPortably] in SSE2, which every amd64 processor has.
//
//go:noescape
func classify(b *block) (letters uint64, high bool)
