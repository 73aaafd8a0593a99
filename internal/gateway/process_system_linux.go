package gateway

import (
	"os"
	"strconv"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"
)

// path goes through a descriptor, as a socket's address holds 107 bytes.
func (p *Process) path(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(int(p.dir.Fd())) + "/" + name
}

func confineProcess() error {
	// The name comes first, as the next step gives this file to root.
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	// Its memory holds every principal's secrets.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	// It reads the resolver's and the authorities' files, wherever they link
	// to, and never writes or executes one.
	const readFileAndDir = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	return landlock.V1.RestrictPaths(landlock.PathAccess(readFileAndDir, "/"))
}
