//go:build linux && (amd64 || arm64)

package bpf

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"path"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cutMark stands for the outer components of a path that was too long to walk.
const cutMark = "…"

// A record is what a program sent. It points into the sample that it came from.
type record struct {
	*eventsRecord
	sections [eventsSectionSECTIONS][]byte
}

// parseRecord trusts the lengths in a sample, which only the programs can write.
func parseRecord(sample []byte) record {
	const header = unsafe.Sizeof(eventsRecord{})
	rec := record{eventsRecord: (*eventsRecord)(unsafe.Pointer(&sample[:header][0]))}
	rest := sample[header:]
	for i, n := range rec.Lengths {
		rec.sections[i], rest = rest[:n], rest[n:]
	}
	return rec
}

func (r *record) op() eventsOp             { return eventsOp(r.Op) }
func (r *record) has(flag eventsFlag) bool { return r.Flags&uint8(flag) != 0 }
func (r *record) errno() unix.Errno        { return unix.Errno(max(0, -r.Result)) }
func (r *record) extra() []byte            { return r.sections[eventsSectionSECTION_EXTRA] }

func (r *record) path() string {
	return r.operand(eventsSectionSECTION_WALK, eventsSectionSECTION_NAME, r.Ends[0])
}

func (r *record) target() string {
	name := r.sections[eventsSectionSECTION_TARGET_NAME]
	if r.op() == eventsOpOP_SYMLINK && len(r.sections[eventsSectionSECTION_TARGET_WALK]) == 0 {
		return string(name)
	}
	// A refusal may come before the fexit programs have seen either operand, but
	// never between the two.
	return r.operand(eventsSectionSECTION_TARGET_WALK, eventsSectionSECTION_TARGET_NAME, r.Ends[1])
}

// program returns "" when the kernel has sent it for this process before.
func (r *record) program() string {
	walk := r.sections[eventsSectionSECTION_PROGRAM]
	if len(walk) == 0 {
		return ""
	}
	return walkedPath(walk, eventsWalkEnd(r.Ends[2]))
}

// asked returns the call's first path argument, as it was passed.
func (r *record) asked() string {
	if r.op() == eventsOpOP_LINK {
		return string(r.sections[eventsSectionSECTION_TARGET_NAME])
	}
	return string(r.sections[eventsSectionSECTION_NAME])
}

func (r *record) operand(walk, name eventsSection, end uint8) string {
	asked := r.sections[name]
	if r.has(eventsFlagFLAG_RESOLVED) {
		asked = nil
	} else if r.has(eventsFlagFLAG_UNREADABLE) && len(r.sections[walk]) == 0 && !bytes.HasPrefix(asked, []byte("/")) {
		return string(asked)
	}
	return under(r.sections[walk], eventsWalkEnd(end), asked)
}

// under returns the path of name, as seen from the directory that was walked.
func under(walk []byte, end eventsWalkEnd, name []byte) string {
	switch {
	case len(name) == 0:
		return walkedPath(walk, end)
	case name[0] == '/':
		return path.Clean(string(name))
	}
	return path.Join(walkedPath(walk, end), string(name))
}

// walkedPath turns "c/b/a/" into "/a/b/c".
func walkedPath(walk []byte, end eventsWalkEnd) string {
	if end == eventsWalkEndWALK_NAMELESS && len(walk) > 0 {
		return string(walk[:len(walk)-1])
	}
	var b strings.Builder
	if end == eventsWalkEndWALK_CUT {
		b.WriteString(cutMark)
	} else if len(walk) == 0 {
		return "/"
	}
	b.Grow(len(walk))
	for len(walk) > 0 {
		walk = walk[:len(walk)-1]
		start := bytes.LastIndexByte(walk, '/') + 1
		b.WriteByte('/')
		b.Write(walk[start:])
		walk = walk[:start]
	}
	return b.String()
}

// An address is a host and port, or the path of a Unix socket. An abstract
// socket's path starts with "@".
type address struct {
	host string
	port int
	path string
}

// address decodes the record's socket address, if it is of a known family.
func (r *record) address() (address, bool) {
	raw := r.extra()
	if len(raw) < 3 {
		return address{}, false
	}
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_UNIX && raw[2] == 0:
		return address{path: "@" + strings.TrimRight(string(raw[3:]), "\x00")}, true
	case family == unix.AF_UNIX:
		name, _, _ := bytes.Cut(raw[2:], []byte{0})
		return address{path: under(r.sections[eventsSectionSECTION_WALK], eventsWalkEnd(r.Ends[0]), name)}, true
	case family == unix.AF_INET && len(raw) >= 8:
		ip = netip.AddrFrom4([4]byte(raw[4:]))
	case family == unix.AF_INET6 && len(raw) >= 24:
		ip = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return address{}, false
	}
	return address{host: ip.String(), port: int(binary.BigEndian.Uint16(raw[2:]))}, true
}

// splitArgs splits arguments that each end with a NUL. One that was cut short
// is dropped whole: part of a secret would not be recognised and redacted.
func splitArgs(raw []byte) []string {
	end := bytes.LastIndexByte(raw, 0)
	if end < 0 {
		return nil
	}
	return strings.Split(string(raw[:end]), "\x00")
}
