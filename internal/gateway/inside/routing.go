//go:build linux

package inside

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// routing is an rtnetlink socket. The five requests that Setup needs are
// written out here because init's start-up cannot afford a netlink library's
// dumps and look-ups.
type routing int

func openRouting() (routing, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	return routing(fd), err
}

func (r routing) close() { unix.Close(int(r)) }

// request sends one message and reads the kernel's acknowledgement.
func (r routing) request(kind, flags uint16, parts ...[]byte) error {
	body := slices.Concat(parts...)
	message := u32(uint32(unix.NLMSG_HDRLEN + len(body)))
	message = binary.NativeEndian.AppendUint16(message, kind)
	message = binary.NativeEndian.AppendUint16(message, flags|unix.NLM_F_REQUEST|unix.NLM_F_ACK)
	if _, err := unix.Write(int(r), slices.Concat(message, u32(0), u32(0), body)); err != nil {
		return err
	}
	var ack [512]byte
	n, err := unix.Read(int(r), ack[:])
	if err != nil {
		return err
	}
	if n < unix.NLMSG_HDRLEN+4 {
		return unix.EBADMSG
	}
	if code := int32(binary.NativeEndian.Uint32(ack[unix.NLMSG_HDRLEN:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

func u32(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

func attribute(kind uint16, value []byte) []byte {
	header := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value)))
	return slices.Concat(binary.NativeEndian.AppendUint16(header, kind), value, make([]byte, -len(value)&3))
}

func (r routing) loopbackUp() error {
	// struct ifinfomsg: family and type, index, flags, the flags to change.
	return r.request(unix.RTM_NEWLINK, 0, u32(0), u32(loopbackIndex), u32(unix.IFF_UP), u32(unix.IFF_UP))
}

func (r routing) addAddress(addr netip.Addr) error {
	// struct ifaddrmsg: family, prefix length, flags, scope, index.
	return r.request(unix.RTM_NEWADDR, unix.NLM_F_CREATE, []byte{unix.AF_INET, 32, 0, unix.RT_SCOPE_HOST}, u32(loopbackIndex),
		attribute(unix.IFA_LOCAL, addr.AsSlice()))
}

// addLocalRoute delivers a whole range to the namespace's own sockets.
// Connections to an IPv4 range come from source.
func (r routing) addLocalRoute(prefix netip.Prefix, source netip.Addr) error {
	family, from := byte(unix.AF_INET), attribute(unix.RTA_PREFSRC, source.AsSlice())
	if prefix.Addr().Is6() {
		family, from = unix.AF_INET6, nil
	}
	// struct rtmsg: family, prefix lengths, TOS, table, protocol, scope, type, flags.
	header := []byte{family, byte(prefix.Bits()), 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_STATIC, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
	return r.request(unix.RTM_NEWROUTE, unix.NLM_F_CREATE, header,
		attribute(unix.RTA_DST, prefix.Addr().AsSlice()), attribute(unix.RTA_OIF, u32(loopbackIndex)), from)
}

// refuseUDP makes sending a datagram to prefix fail at once, on unconnected
// sockets too. The rule for the local table moves from priority 0 to 1, since
// nothing can go before it.
func (r routing) refuseUDP(prefix netip.Prefix) error {
	// struct fib_rule_hdr: family, prefix lengths, TOS, table, padding, action, flags.
	unreachable := []byte{unix.AF_INET, byte(prefix.Bits()), 0, 0, 0, 0, 0, unix.FR_ACT_UNREACHABLE, 0, 0, 0, 0}
	local := []byte{unix.AF_INET, 0, 0, 0, unix.RT_TABLE_LOCAL, 0, 0, unix.FR_ACT_TO_TBL, 0, 0, 0, 0}
	err := r.request(unix.RTM_NEWRULE, unix.NLM_F_CREATE, unreachable, attribute(unix.FRA_PRIORITY, u32(0)),
		attribute(unix.FRA_DST, prefix.Addr().AsSlice()), attribute(unix.FRA_IP_PROTO, []byte{unix.IPPROTO_UDP}))
	if err != nil {
		return err
	}
	return errors.Join(
		r.request(unix.RTM_NEWRULE, unix.NLM_F_CREATE, local, attribute(unix.FRA_PRIORITY, u32(1))),
		r.request(unix.RTM_DELRULE, 0, local, attribute(unix.FRA_PRIORITY, u32(0))),
	)
}
