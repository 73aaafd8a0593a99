//go:build !linux

package enforcer

// RunInitIfAsked does nothing: only a Linux sandbox has an init.
func RunInitIfAsked() {}
