// Package account looks up local accounts, and acts with their rights.
package account

// An Account is the local user that a sandbox runs as.
type Account struct {
	Name   string
	UID    uint32
	GID    uint32
	Groups []uint32 // supplementary
	Home   string
	Shell  string
}
