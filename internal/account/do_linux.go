package account

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do calls f on a thread that has the account's rights and no capability.
// Goroutines that f starts do not share them.
func (a Account) Do(f func() error) error {
	if uint32(os.Geteuid()) == a.UID {
		return f()
	}
	done := make(chan error)
	go a.doOnSpareThread(f, done)
	return <-done
}

func (a Account) doOnSpareThread(f func() error, done chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The main thread cannot be thrown away, and /proc shows its ids as
		// the process's. Holding it sends the next goroutine elsewhere.
		defer runtime.UnlockOSThread()
		done <- a.Do(f)
		return
	}
	// The thread stays locked, so it ends with this goroutine.
	if err := a.assume(); err != nil {
		done <- fmt.Errorf("act as uid %d: %w", a.UID, err)
		return
	}
	done <- f()
}

// assume changes this thread alone, which the wrappers in syscall cannot. The
// real and saved ids stay root's, or the user could signal the whole service.
func (a Account) assume() error {
	const unchanged = uintptr(^uint32(0))
	groups := make([]int, len(a.Groups))
	for i, gid := range a.Groups {
		groups[i] = int(gid)
	}
	if err := unix.Setgroups(groups); err != nil {
		return err
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, unchanged, uintptr(a.GID), unchanged); errno != 0 {
		return errno
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(a.UID), unchanged); errno != 0 {
		return errno
	}
	return nil
}
