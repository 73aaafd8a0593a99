//go:build !unix

package config

// checkWriters has nothing to guard where no service runs, and a file is only
// ever checked.
func checkWriters(string, uint32) error { return nil }
