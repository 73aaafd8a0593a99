package bpf

import "golang.org/x/sys/unix"

// legacyCalls returns the calls that newer architectures do without.
func legacyCalls() map[uint16]call {
	const attr, lookup = eventsOpOP_ATTR, eventsOpOP_LOOKUP
	second := place{name: 2}
	return map[uint16]call{
		unix.SYS_OPEN:      onPath("open", eventsOpOP_OPEN, byName).detail(2),
		unix.SYS_CREAT:     onPath("creat", eventsOpOP_OPEN, byName),
		unix.SYS_MKDIR:     onPath("mkdir", eventsOpOP_MAKE, byName),
		unix.SYS_MKNOD:     onPath("mknod", eventsOpOP_MAKE, byName),
		unix.SYS_LINK:      onPaths("link", eventsOpOP_LINK, second, byName),
		unix.SYS_SYMLINK:   onPaths("symlink", eventsOpOP_SYMLINK, second, byName),
		unix.SYS_UNLINK:    onPath("unlink", eventsOpOP_DELETE, byName),
		unix.SYS_RMDIR:     onPath("rmdir", eventsOpOP_DELETE, byName),
		unix.SYS_RENAME:    onPaths("rename", eventsOpOP_RENAME, byName, second),
		unix.SYS_CHMOD:     onPath("chmod", attr, byName),
		unix.SYS_CHOWN:     onPath("chown", attr, byName),
		unix.SYS_LCHOWN:    onPath("chown", attr, byName),
		unix.SYS_UTIME:     onPath("utimes", attr, byName),
		unix.SYS_UTIMES:    onPath("utimes", attr, byName),
		unix.SYS_FUTIMESAT: onPath("utimes", attr, underDir),
		unix.SYS_STAT:      onPath("stat", lookup, byName),
		unix.SYS_LSTAT:     onPath("stat", lookup, byName),
		unix.SYS_ACCESS:    onPath("access", lookup, byName),
		unix.SYS_READLINK:  onPath("readlink", lookup, byName),

		unix.SYS_IOPL:       guarded("iopl"),
		unix.SYS_IOPERM:     guarded("ioperm"),
		unix.SYS_MODIFY_LDT: guarded("modify_ldt"),
		unix.SYS_USELIB:     guarded("uselib"),
	}
}
