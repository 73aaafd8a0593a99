//go:build linux

package gateway

// IsProcessUser reports whether uid is the one under which a [Process] runs,
// and so the one by which sandboxes' connections leave.
func IsProcessUser(uid uint32) bool {
	account, err := processAccount()
	return err == nil && account.Uid == uid
}
