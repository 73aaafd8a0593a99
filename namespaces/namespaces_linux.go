// Package namespaces starts a process in new user, mount, pid, ipc, uts and
// network namespaces, and builds the file system that it sees there.
package namespaces

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A User is who a process runs as, outside its namespaces and inside alike.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// Attributes starts a process as the first of its namespaces, with the
// capabilities that setting them up takes. A nil user is the caller; any other
// needs root.
//
// Just the user's own ids are mapped. That keeps those capabilities from
// applying to anyone else's files.
func Attributes(user *User) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWNET,
		Setsid: true,
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE,
			unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
			unix.CAP_DAC_OVERRIDE, // overlayfs works in a directory of mode 0
		},
	}
	if user == nil {
		attributes.UidMappings = identity(uint32(os.Geteuid()))
		attributes.GidMappings = identity(uint32(os.Getegid()))
		return attributes
	}
	attributes.UidMappings = identity(user.UID)
	attributes.GidMappings = identity(append([]uint32{user.GID}, user.Groups...)...)
	attributes.GidMappingsEnableSetgroups = true
	attributes.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	return attributes
}

// identity maps each id to itself. A map must fit in a page, so the last range
// stretches over any ids that are left. Mapping a group does not grant it.
func identity(ids ...uint32) []syscall.SysProcIDMap {
	const maxRanges = 160
	slices.Sort(ids)
	var ranges []syscall.SysProcIDMap
	for _, id := range slices.Compact(ids) {
		if last := len(ranges) - 1; last >= 0 && (ranges[last].HostID+ranges[last].Size == int(id) || len(ranges) == maxRanges) {
			ranges[last].Size = int(id) - ranges[last].HostID + 1
			continue
		}
		ranges = append(ranges, syscall.SysProcIDMap{ContainerID: int(id), HostID: int(id), Size: 1})
	}
	return ranges
}
