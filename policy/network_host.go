package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// maxRulePorts bounds a port range, since the gateway listens on each port.
const maxRulePorts = 128

// A HostRule matches hosts and ports.
type HostRule struct {
	// Host is a lower-case ASCII name, "*.suffix" for every name under the
	// suffix, "*" for every name, "localhost" for the host's own loopback, an
	// address, or a range of addresses in CIDR form.
	Host string `json:"host"`
	// Ports is empty in a rule that matches every port.
	Ports []uint16 `json:"ports,omitempty"`
	// Rule is the policy line behind it, such as "network.allow example.com".
	Rule string `json:"rule"`
}

// Prefix returns the addresses that r names, if it names addresses.
func (r HostRule) Prefix() (netip.Prefix, bool) {
	prefix, err := parseRange(r.Host)
	return prefix, err == nil
}

// Matches reports whether r covers host, which is a lower-case name or an
// address. Port 0 stands for any of r's ports.
func (r HostRule) Matches(host string, port uint16) bool {
	if port != 0 && len(r.Ports) > 0 && !slices.Contains(r.Ports, port) {
		return false
	}
	return coversHost(r.Host, host)
}

// coversHost reports whether pattern matches all that host does, which may
// itself be a pattern.
func coversHost(pattern, host string) bool {
	if pattern == host {
		return true
	}
	if isAddress(host) {
		if !isAddress(pattern) {
			return false
		}
		outer, outerErr := parseRange(pattern)
		inner, innerErr := parseRange(host)
		return outerErr == nil && innerErr == nil && outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
	}
	suffix, wild := strings.CutPrefix(pattern, "*")
	return wild && host != "localhost" && strings.HasSuffix(host, suffix)
}

// isAddress tells addresses from names, whose last label is never a number.
func isAddress(host string) bool {
	last := host[strings.LastIndexByte(host, '.')+1:]
	return strings.Contains(host, ":") || last != "" && strings.Trim(last, "0123456789/") == ""
}

// specificity orders the rules that match one host, narrowest highest.
func (r HostRule) specificity() int {
	if strings.HasPrefix(r.Host, "*") {
		return len(r.Host)
	}
	if prefix, ok := r.Prefix(); ok {
		return prefix.Bits()
	}
	return 1 << 10
}

// plainName reports whether name is a lower-case host name with no odd byte.
func plainName(name string) bool {
	if len(name) > 253 || isAddress(name) {
		return false
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return true
}

// parseRange reads an address or a CIDR range.
func parseRange(text string) (netip.Prefix, error) {
	if !strings.Contains(text, "/") {
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" {
			return netip.Prefix{}, errors.New("it is not an IP address")
		}
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, errors.New("it is not a range such as 10.0.0.0/8")
	}
	return prefix.Masked(), nil
}

// parseHostRule reads HOST[:PORTS] as people type it. Without ports the rule
// has none, and the caller supplies its default.
func parseHostRule(entry string) (HostRule, error) {
	rule, err := splitHostRule(strings.TrimSpace(entry))
	if err != nil {
		return HostRule{}, fmt.Errorf("bad host %q: %w\nhint: write example.com, *.example.com, example.com:22, 10.0.0.0/8:5432 or [2001:db8::1]:443", entry, err)
	}
	return rule, nil
}

func splitHostRule(text string) (rule HostRule, err error) {
	if scheme, rest, isURL := strings.Cut(text, "://"); isURL {
		port, known := map[string]uint16{"https": 443, "wss": 443, "http": 80, "ws": 80, "ssh": 22}[strings.ToLower(scheme)]
		if !known {
			return rule, fmt.Errorf("leave out %s:// and give the port", scheme)
		}
		text, rule.Ports = rest, []uint16{port}
	}
	host, ports, hasPorts := strings.TrimSuffix(text, "/"), "", false
	if inner, bracketed := strings.CutPrefix(host, "["); bracketed {
		var rest string
		host, rest, bracketed = strings.Cut(inner, "]")
		if ports, hasPorts = strings.CutPrefix(rest, ":"); !bracketed || rest != "" && !hasPorts || !strings.Contains(host, ":") {
			return rule, errors.New("brackets go round an IPv6 address")
		}
	} else if strings.Count(host, ":") == 1 {
		host, ports, hasPorts = strings.Cut(host, ":")
	}
	if hasPorts {
		low, high, err := parsePorts(ports)
		if err != nil {
			return rule, err
		}
		if high-low >= maxRulePorts {
			return rule, fmt.Errorf("a range holds at most %d ports", maxRulePorts)
		}
		rule.Ports = nil
		for port := int(low); port <= int(high); port++ {
			rule.Ports = append(rule.Ports, uint16(port))
		}
	}
	rule.Host, err = canonicalHost(host)
	return rule, err
}

func canonicalHost(host string) (string, error) {
	if isAddress(host) {
		prefix, err := parseRange(host)
		switch {
		case err != nil:
			return "", err
		case !prefix.IsSingleIP():
			return prefix.String(), nil
		case prefix.Addr() == netip.IPv6Loopback() || prefix.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}):
			return "localhost", nil
		}
		return prefix.Addr().String(), nil
	}
	if host == "*" {
		return host, nil
	}
	name, wild := strings.CutPrefix(strings.TrimSuffix(host, "."), "*.")
	if utf8.RuneCountInString(name) != len(name) {
		ascii, err := idna.Lookup.ToASCII(name)
		if err != nil {
			return "", errors.New("it is not a valid international name")
		}
		name = ascii
	}
	name = strings.ToLower(name)
	switch {
	case strings.Contains(name, "/"):
		return "", errors.New("a rule names a host, not a path")
	case strings.Contains(name, "*"):
		return "", errors.New("* stands only for the whole first label")
	case !plainName(name):
		return "", errors.New("a name is made of letters, digits, - and _ between dots")
	case wild:
		return "*." + name, nil
	}
	return name, nil
}

// parsePorts reads PORT or LOW-HIGH.
func parsePorts(text string) (low, high uint16, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if low, err = parsePort(first); err != nil || !isRange {
		return low, low, err
	}
	if high, err = parsePort(last); err == nil && high < low {
		err = errors.New("the range of ports runs backwards")
	}
	return low, high, err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

func (r HostRule) describe() string {
	ports := make([]string, len(r.Ports))
	for i, port := range r.Ports {
		ports[i] = strconv.Itoa(int(port))
	}
	switch {
	case len(ports) == 0:
		return r.Host
	case len(ports) == 1:
		return r.Host + " port " + ports[0]
	case len(ports) > 2:
		return r.Host + " ports " + ports[0] + "-" + ports[len(ports)-1]
	}
	return r.Host + " ports " + strings.Join(ports, ", ")
}
