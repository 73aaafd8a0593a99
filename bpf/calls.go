//go:build linux && (amd64 || arm64)

package bpf

import (
	"maps"

	"golang.org/x/sys/unix"
)

// A call is a system call that is recorded, and where it keeps its operands.
type call struct {
	name  string
	shape eventsCall
}

// A place is where an operand lies among a call's arguments, counted from one:
// a directory's descriptor, and a name under it. Zero is none.
type place struct{ dir, name uint8 }

// The usual places of a call's first operand.
var (
	byName       = place{name: 1}
	byDescriptor = place{dir: 1}
	underDir     = place{dir: 1, name: 2}
)

func onPath(name string, op eventsOp, path place) call { return onPaths(name, op, path, place{}) }

func onPaths(name string, op eventsOp, path, target place) call {
	return call{name, eventsCall{
		Op:   uint8(op),
		Dir:  [2]uint8{path.dir, target.dir},
		Name: [2]uint8{path.name, target.name},
	}}
}

func pathless(name string, op eventsOp) call { return onPath(name, op, place{}) }

func guarded(name string) call { return pathless(name, eventsOpOP_GUARDED) }

// detail names the argument that holds a call's flags, argv or socket address.
func (c call) detail(position uint8) call {
	c.shape.Detail = position
	return c
}

// indirect says that the detail is the first field of a structure.
func (c call) indirect() call {
	c.shape.Indirect = 1
	return c
}

// recordedCalls returns the system calls that are recorded, by number.
func recordedCalls() map[uint16]call {
	const attr, lookup = eventsOpOP_ATTR, eventsOpOP_LOOKUP
	calls := map[uint16]call{
		unix.SYS_OPENAT:   onPath("openat", eventsOpOP_OPEN, underDir).detail(3),
		unix.SYS_OPENAT2:  onPath("openat2", eventsOpOP_OPEN, underDir).detail(3).indirect(),
		unix.SYS_EXECVE:   onPath("execve", eventsOpOP_EXEC, byName).detail(2),
		unix.SYS_EXECVEAT: onPath("execveat", eventsOpOP_EXEC, underDir).detail(3),

		unix.SYS_MKDIRAT:   onPath("mkdir", eventsOpOP_MAKE, underDir),
		unix.SYS_MKNODAT:   onPath("mknod", eventsOpOP_MAKE, underDir),
		unix.SYS_LINKAT:    onPaths("link", eventsOpOP_LINK, place{3, 4}, underDir),
		unix.SYS_SYMLINKAT: onPaths("symlink", eventsOpOP_SYMLINK, place{2, 3}, byName),
		unix.SYS_UNLINKAT:  onPath("unlink", eventsOpOP_DELETE, underDir),
		unix.SYS_RENAMEAT:  onPaths("rename", eventsOpOP_RENAME, underDir, place{3, 4}),
		unix.SYS_RENAMEAT2: onPaths("rename", eventsOpOP_RENAME, underDir, place{3, 4}).detail(5),
		unix.SYS_TRUNCATE:  onPath("truncate", eventsOpOP_TRUNCATE, byName),
		unix.SYS_FTRUNCATE: onPath("truncate", eventsOpOP_TRUNCATE, byDescriptor),

		unix.SYS_FCHMOD:        onPath("chmod", attr, byDescriptor),
		unix.SYS_FCHMODAT:      onPath("chmod", attr, underDir),
		unix.SYS_FCHMODAT2:     onPath("chmod", attr, underDir),
		unix.SYS_FCHOWN:        onPath("chown", attr, byDescriptor),
		unix.SYS_FCHOWNAT:      onPath("chown", attr, underDir),
		unix.SYS_UTIMENSAT:     onPath("utimes", attr, underDir),
		unix.SYS_SETXATTR:      onPath("setxattr", attr, byName),
		unix.SYS_LSETXATTR:     onPath("setxattr", attr, byName),
		unix.SYS_FSETXATTR:     onPath("setxattr", attr, byDescriptor),
		unix.SYS_SETXATTRAT:    onPath("setxattr", attr, underDir),
		unix.SYS_REMOVEXATTR:   onPath("removexattr", attr, byName),
		unix.SYS_LREMOVEXATTR:  onPath("removexattr", attr, byName),
		unix.SYS_FREMOVEXATTR:  onPath("removexattr", attr, byDescriptor),
		unix.SYS_REMOVEXATTRAT: onPath("removexattr", attr, underDir),
		unix.SYS_FILE_SETATTR:  onPath("file_setattr", attr, underDir),

		unix.SYS_NEWFSTATAT: onPath("stat", lookup, underDir),
		unix.SYS_STATX:      onPath("stat", lookup, underDir),
		unix.SYS_FACCESSAT:  onPath("access", lookup, underDir),
		unix.SYS_FACCESSAT2: onPath("access", lookup, underDir),
		unix.SYS_READLINKAT: onPath("readlink", lookup, underDir),
		unix.SYS_CHDIR:      onPath("chdir", lookup, byName),

		unix.SYS_CONNECT:  pathless("connect", eventsOpOP_CONNECT).detail(2),
		unix.SYS_BIND:     pathless("bind", eventsOpOP_BIND).detail(2),
		unix.SYS_SENDTO:   pathless("sendto", eventsOpOP_SEND).detail(5),
		unix.SYS_SENDMSG:  pathless("sendmsg", eventsOpOP_SEND).detail(2).indirect(),
		unix.SYS_SENDMMSG: pathless("sendmmsg", eventsOpOP_SEND).detail(2).indirect(),

		unix.SYS_SOCKET:     guarded("socket").detail(1),
		unix.SYS_SOCKETPAIR: guarded("socketpair").detail(1),
		unix.SYS_IOCTL:      guarded("ioctl").detail(2),
	}
	for number, name := range guardedCalls() {
		calls[number] = guarded(name)
	}
	maps.Copy(calls, legacyCalls())
	return calls
}

// guardedCalls names the calls that reach beyond a sandbox, which seccomp,
// Landlock or the lack of capabilities refuses.
func guardedCalls() map[uint16]string {
	return map[uint16]string{
		unix.SYS_ACCT:              "acct",
		unix.SYS_ADD_KEY:           "add_key",
		unix.SYS_ADJTIMEX:          "adjtimex",
		unix.SYS_BPF:               "bpf",
		unix.SYS_CHROOT:            "chroot",
		unix.SYS_CLOCK_ADJTIME:     "clock_adjtime",
		unix.SYS_CLOCK_SETTIME:     "clock_settime",
		unix.SYS_CLONE:             "clone",
		unix.SYS_DELETE_MODULE:     "delete_module",
		unix.SYS_FANOTIFY_INIT:     "fanotify_init",
		unix.SYS_FINIT_MODULE:      "finit_module",
		unix.SYS_FSCONFIG:          "fsconfig",
		unix.SYS_FSMOUNT:           "fsmount",
		unix.SYS_FSOPEN:            "fsopen",
		unix.SYS_FSPICK:            "fspick",
		unix.SYS_INIT_MODULE:       "init_module",
		unix.SYS_IO_URING_ENTER:    "io_uring_enter",
		unix.SYS_IO_URING_REGISTER: "io_uring_register",
		unix.SYS_IO_URING_SETUP:    "io_uring_setup",
		unix.SYS_KCMP:              "kcmp",
		unix.SYS_KEXEC_FILE_LOAD:   "kexec_file_load",
		unix.SYS_KEXEC_LOAD:        "kexec_load",
		unix.SYS_KEYCTL:            "keyctl",
		unix.SYS_KILL:              "kill",
		unix.SYS_LOOKUP_DCOOKIE:    "lookup_dcookie",
		unix.SYS_MEMFD_CREATE:      "memfd_create",
		unix.SYS_MOUNT:             "mount",
		unix.SYS_MOUNT_SETATTR:     "mount_setattr",
		unix.SYS_MOVE_MOUNT:        "move_mount",
		unix.SYS_NAME_TO_HANDLE_AT: "name_to_handle_at",
		unix.SYS_OPEN_BY_HANDLE_AT: "open_by_handle_at",
		unix.SYS_OPEN_TREE:         "open_tree",
		unix.SYS_OPEN_TREE_ATTR:    "open_tree_attr",
		unix.SYS_PERF_EVENT_OPEN:   "perf_event_open",
		unix.SYS_PERSONALITY:       "personality",
		unix.SYS_PIDFD_GETFD:       "pidfd_getfd",
		unix.SYS_PIDFD_SEND_SIGNAL: "pidfd_send_signal",
		unix.SYS_PIVOT_ROOT:        "pivot_root",
		unix.SYS_PROCESS_MADVISE:   "process_madvise",
		unix.SYS_PROCESS_VM_READV:  "process_vm_readv",
		unix.SYS_PROCESS_VM_WRITEV: "process_vm_writev",
		unix.SYS_PTRACE:            "ptrace",
		unix.SYS_QUOTACTL:          "quotactl",
		unix.SYS_QUOTACTL_FD:       "quotactl_fd",
		unix.SYS_REBOOT:            "reboot",
		unix.SYS_REQUEST_KEY:       "request_key",
		unix.SYS_SECCOMP:           "seccomp",
		unix.SYS_SETDOMAINNAME:     "setdomainname",
		unix.SYS_SETHOSTNAME:       "sethostname",
		unix.SYS_SETNS:             "setns",
		unix.SYS_SETTIMEOFDAY:      "settimeofday",
		unix.SYS_SWAPOFF:           "swapoff",
		unix.SYS_SWAPON:            "swapon",
		unix.SYS_SYSLOG:            "syslog",
		unix.SYS_TGKILL:            "tgkill",
		unix.SYS_UMOUNT2:           "umount2",
		unix.SYS_UNSHARE:           "unshare",
		unix.SYS_USERFAULTFD:       "userfaultfd",
		unix.SYS_VHANGUP:           "vhangup",
	}
}
