//go:build !linux && !darwin

package account

import (
	"fmt"
	"os"
)

// Do calls f if this process is the account's. This system gives no thread
// rights of its own.
func (a Account) Do(f func() error) error {
	if uint32(os.Geteuid()) != a.UID {
		return fmt.Errorf("cannot act as uid %d on this system", a.UID)
	}
	return f()
}
