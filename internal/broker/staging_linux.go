package broker

import (
	"crypto/rand"

	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/internal/kernel"
)

// moveStaged carries out, under BPF LSM, a move between names with different
// rules. There files are made without init, so its lock does not hold them
// back, and one made after the inspection would ride in under a rule. The tree
// is therefore inspected again under a name that the kernel denies. A call that
// was judged before that holds its directory's lock, which listing waits for.
func (c *call) moveStaged(from, to place, flags int) error {
	if flags&^unix.RENAME_NOREPLACE != 0 {
		return unix.EINVAL // as from a file system that cannot exchange
	}
	staged := place{dir: from.dir, name: kernel.StagingPrefix + rand.Text()}
	if err := c.carryOutBetween(unix.SYS_RENAMEAT2, from, staged, 0); err != nil {
		return err
	}
	err := c.refuseMove(from, to, ruleCrossed(staged, c.state(from.path), c.state(to.path), 0))
	if err == nil {
		err = c.carryOutBetween(unix.SYS_RENAMEAT2, staged, to, flags)
	}
	if err != nil {
		// If the old name has been taken, the tree stays where it can do no harm.
		if _, taken := from.stat(); taken != nil {
			_ = c.carryOutBetween(unix.SYS_RENAMEAT2, staged, from, 0)
		}
	}
	return err
}
