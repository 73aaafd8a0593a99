//go:build linux || darwin

package inside

import "net/netip"

// Resolver is the address of the sandbox's name server and explicit proxy.
func Resolver() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 53}) }

// StandIns holds the addresses that stand for allowed names.
func StandIns() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 64, 0, 0}), 10) }

// ExplicitProxy is where the gateway serves as an HTTP proxy.
func ExplicitProxy() netip.AddrPort { return netip.AddrPortFrom(Resolver(), 15053) }

// Loopbacks returns the addresses of localhost.
func Loopbacks() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// Everywhere returns the address of a listener that takes at's port on every
// address of its family.
func Everywhere(at netip.AddrPort) netip.AddrPort {
	if at.Addr().Is4() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), at.Port())
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), at.Port())
}
