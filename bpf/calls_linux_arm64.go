package bpf

// legacyCalls returns the calls that newer architectures, like this, do without.
func legacyCalls() map[uint16]call { return nil }
