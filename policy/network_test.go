package policy

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func networkOf(t *testing.T, table networkTable, flags ...string) Network {
	t.Helper()
	groups := func(string) ([]string, error) { return []string{"registry.example:8443"}, nil }
	n, err := planNetwork(table, nil, groups, flags, nil)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestHostsAsPeopleTypeThem(t *testing.T) {
	for typed, clean := range map[string]string{
		" API.Example.COM. ": "api.example.com", "example.com/": "example.com", "HTTPS://Example.com/": "example.com:443",
		"http://example.com:8080/": "example.com:8080", "*.Bücher.example": "*.xn--bcher-kva.example", "ssh://git.example": "git.example:22",
		"127.0.0.1:5432": "localhost:5432", "[::1]:80": "localhost:80", "10.1.2.3/8:22": "10.0.0.0/8:22", "2001:DB8::0:1": "2001:db8::1",
		"[::ffff:192.0.2.1]:80": "192.0.2.1:80", "[2001:db8::/32]:80-82": "[2001:db8::/32]:80-82", "example.com:0443": "example.com:443",
	} {
		got, want := networkOf(t, networkTable{Allow: []string{typed}}), networkOf(t, networkTable{Allow: []string{clean}})
		if !reflect.DeepEqual(got, want) || got.Allow[0].Rule != "network.allow "+clean {
			t.Errorf("%q reads as %+v, want %+v", typed, got.Allow, want.Allow)
		}
	}
}

func TestBadNetworkTablesSayWhy(t *testing.T) {
	allow := func(entry string) networkTable { return networkTable{Allow: []string{entry}} }
	for _, c := range []struct {
		table networkTable
		want  string
	}{
		{allow(""), "letters"}, {allow("a b.example"), "letters"}, {allow("a\x00.example"), "letters"}, {allow("a..example"), "letters"},
		{allow("example.com/path"), "not a path"}, {allow("a*.example"), "first label"}, {allow("*.*.example"), "first label"},
		{allow("example.com:*"), "1 to 65535"}, {allow("example.com:0"), "1 to 65535"}, {allow("example.com:65536"), "1 to 65535"},
		{allow("example.com:1-1000"), "at most 128"}, {allow("example.com:9-1"), "backwards"}, {allow("1.2.3"), "IP address"},
		{allow("2130706433"), "IP address"}, {allow("fe80::1%eth0"), "IP address"}, {allow("[example.com]:1"), "brackets"},
		{allow("127.0.0.0/8"), "localhost:5432"}, {allow("ftp://example.com"), "give the port"},
		{networkTable{Pin: map[string]string{"a.example": "b.example"}}, "IP address"},
		{networkTable{Pin: map[string]string{"a.example": "::1", "A.example": "::1"}}, "once"},
		{networkTable{Private: []string{"intranet"}}, "private range"}, {networkTable{Publish: []string{"80:x"}}, "8080:3000"},
		{networkTable{Proxy: "http://u:p@proxy.example"}, "proxy_secret"}, {networkTable{Proxy: "socks5://proxy.example"}, "bad proxy"},
		{networkTable{Trust: "/etc/ca.pem"}, "PEM"}, {networkTable{Connections: -1}, "16384"},
	} {
		if err := c.table.validate(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.table, err, c.want)
		}
	}
	hosts := []string{"api.example"}
	for want, table := range map[string]secretTable{
		"no host": {Env: "K"}, "bound to a name": {Env: "K", Hosts: []string{"*"}}, "nothing would use": {Hosts: hosts},
		"bad env": {Env: "$K", Hosts: hosts}, "bad header": {Env: "K", Header: "X: y", Hosts: hosts}, "bad scheme": {Scheme: "digest", Hosts: hosts},
		"needs refresh": {File: "~/a", Hosts: hosts}, "https URL": {File: "~/a", Refresh: []string{"http://a.example/"}, Hosts: hosts},
		"request rule": {Env: "K", Hosts: hosts, Requests: []string{"GET /a?b=c"}}, "permit nothing": {Env: "K", Hosts: hosts, Requests: []string{}},
	} {
		if err := table.validate("api"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", table, err, want)
		}
	}
}

func TestJudgeHosts(t *testing.T) {
	n := networkOf(t, networkTable{
		Allow: []string{"*.example.org", "db.example:5432", "10.0.0.0/8:22", "@npm", "tie.example"},
		Ask:   []string{"*", "admin.example.org", "tie.example"},
		Deny:  []string{"bad.example.org", "www.example.org:80", "10.9.0.0/16"},
	}, "localhost:8080")
	for _, c := range []struct {
		host string
		port uint16
		want Passage
	}{
		{"a.b.example.org", 443, Passage{Allowed: true, Rule: "network.allow *.example.org"}},
		{"a.example.org", 22, Passage{Rule: NotAllowed}},
		{"example.org", 443, Passage{Ask: true, Rule: "network.ask *"}},
		{"notexample.org", 0, Passage{Ask: true, Rule: "network.ask *"}},
		{"admin.example.org", 443, Passage{Ask: true, Rule: "network.ask admin.example.org"}},
		{"tie.example", 443, Passage{Ask: true, Rule: "network.ask tie.example"}},
		{"bad.example.org", 0, Passage{Rule: "network.deny bad.example.org"}},
		{"www.example.org", 80, Passage{Rule: "network.deny www.example.org:80"}},
		{"www.example.org", 0, Passage{Allowed: true, Rule: "network.allow *.example.org"}},
		{"registry.example", 8443, Passage{Allowed: true, Rule: "network.allow @npm"}},
		{"10.1.1.1", 22, Passage{Allowed: true, Rule: "network.allow 10.0.0.0/8:22"}},
		{"10.9.1.1", 22, Passage{Rule: "network.deny 10.9.0.0/16"}},
		{"192.0.2.1", 443, Passage{Rule: NotAllowed}},
		{"localhost", 443, Passage{Rule: NotAllowed}},
		{"localhost", 8080, Passage{Allowed: true, Rule: "--net localhost:8080"}},
		{"*.example.org", 443, Passage{Rule: BadHostName}},
		{"a\x00.example.org", 443, Passage{Rule: BadHostName}},
		{"10.0.0.0/9", 22, Passage{Rule: BadHostName}},
	} {
		if got := n.Judge(c.host, c.port); got != c.want {
			t.Errorf("%q port %d: got %+v, want %+v", c.host, c.port, got, c.want)
		}
	}
}

func TestNarrowingANetworkNeverWidensIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := []string{"*", "*.example", "*.a.example:22", "b.a.example", "b.a.example:22", "a.example:80"}
	some := func() (list []string) {
		for range random.IntN(3) {
			list = append(list, entries[random.IntN(len(entries))])
		}
		return list
	}
	rank := map[[2]bool]int{{false, true}: 1, {true, false}: 2}
	for range 500 {
		wide := networkOf(t, networkTable{Allow: some(), Ask: some(), Deny: some()})
		by := networkOf(t, networkTable{Allow: some(), Ask: some(), Deny: some(), Pin: map[string]string{"a.example": "::1"}, Private: []string{"::/0"}})
		narrow := wide.narrow(by)
		if narrow.Pin != nil || narrow.Private != nil {
			t.Fatalf("narrowing added %+v", narrow)
		}
		for _, host := range []string{"b.a.example", "a.example", "other.test"} {
			for _, port := range []uint16{22, 80, 443} {
				a, b, got := wide.Judge(host, port), by.Judge(host, port), narrow.Judge(host, port)
				if rank[[2]bool{got.Allowed, got.Ask}] != min(rank[[2]bool{a.Allowed, a.Ask}], rank[[2]bool{b.Allowed, b.Ask}]) || a.Ask && got.Ask && got != a {
					t.Fatalf("%s:%d: %+v narrowed by %+v is %+v", host, port, a, b, got)
				}
			}
		}
	}
}

func TestWhatGrantableHostsCover(t *testing.T) {
	grantable := []string{"*.example.org", "10.0.0.0/8:20-22", "localhost:3000"}
	for entry, want := range map[string]bool{
		"A.example.org": true, "*.a.example.org:443": true, "*.example.org": true, "10.1.0.0/16:22": true, "127.0.0.1:3000": true,
		"example.org": false, "*": false, "*.org": false, "a.example.org:22": false, "10.0.0.0/7:22": false, "10.0.0.1:22-23": false,
		"localhost:3001": false, "@npm": false, "": false,
	} {
		if netCovered(entry, grantable) != want {
			t.Errorf("%q: want %t", entry, want)
		}
	}
	if ports := []string{"8000-8999"}; !publishCovered("8080:22", ports) || publishCovered("22:8080", ports) {
		t.Error("a published port is not judged by the host's side")
	}
}

func FuzzHostRule(f *testing.F) {
	for _, seed := range []string{"*.Example.com:80-90", "[2001:db8::/32]:1", "https://bücher.example/", "10.0.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		rule, err := parseHostRule(entry)
		if err != nil {
			return
		}
		if again, err := parseHostRule(rule.spelling()); err != nil || !reflect.DeepEqual(rule, again) {
			t.Errorf("%q is %+v, whose spelling is %+v: %v", entry, rule, again, err)
		}
	})
}
