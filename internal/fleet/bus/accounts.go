package bus

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/tenon-project/tenon/internal/fleet"
)

// WriteAccounts writes the part of nats-server's configuration that lets in the
// mirror's collectors and hosts.
//
// Each host has an account of its own, because permissions do not cover a reply's
// subject. In the stream's account, a host could have the broker's answers written
// to any subject there, which is enough to purge the stream or spoil the bucket.
func WriteAccounts(w io.Writer, m *fleet.Mirror) error {
	hosts, err := m.Hosts()
	if err != nil {
		return err
	}
	var b strings.Builder
	user := func(login ed25519.PublicKey, publish, subscribe []string) {
		key, _ := nkeys.Encode(nkeys.PrefixByteUser, login) // the prefix is valid
		fmt.Fprintf(&b, "    users: [{nkey: %s, permissions: {publish: %s, subscribe: %s}}]\n", key, list(publish...), list(subscribe...))
	}
	b.WriteString("accounts {\n  tenon {\n    jetstream: enabled\n")
	user(m.Login.Public(), []string{"$JS.API.>", policySubject, everyReceipt}, []string{collectorInbox + ".>"})
	fmt.Fprintf(&b, "    exports: [{service: %q}, {service: %q}, {stream: %q}, {stream: %q}]\n  }\n", everyLog, policyRequest, everyReceipt, policySubject)
	for _, h := range hosts {
		if h.Removed {
			continue
		}
		fmt.Fprintf(&b, "  %q {\n", "tenon-"+token(h.Name))
		user(h.Login, []string{LogSubject(h.Name), policyRequest}, []string{hostPrefix(h.Name) + ".>", policySubject})
		b.WriteString("    imports: [\n")
		for _, imported := range [][2]string{
			{"service", LogSubject(h.Name)}, {"service", policyRequest}, {"stream", receiptSubject(h.Name)}, {"stream", policySubject},
		} {
			fmt.Fprintf(&b, "      {%s: {account: tenon, subject: %q}}\n", imported[0], imported[1])
		}
		b.WriteString("    ]\n  }\n")
	}
	b.WriteString("}\n")
	_, err = io.WriteString(w, b.String())
	return err
}

func list(subjects ...string) string { return `["` + strings.Join(subjects, `", "`) + `"]` }
