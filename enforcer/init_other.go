//go:build !linux && !darwin

package enforcer

// RunInitIfAsked does nothing: this system has no sandboxes.
func RunInitIfAsked() {}
