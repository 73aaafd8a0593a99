//go:build !linux

package kernel

import "runtime"

// Probe returns no feature: they are all Linux's.
func Probe() Features { return Features{Release: runtime.GOOS} }
