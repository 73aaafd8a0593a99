package seatbelt

import (
	"fmt"

	"github.com/tenon-project/tenon/policy"
)

// machServices are all that a sandbox may talk to: the names of users and
// groups, and the notices on which the C library keeps its caches. A service
// acts with its own rights, so there is no launcher, keychain, pasteboard,
// resolver or checker of certificates, the last of which fetches URLs.
var machServices = []string{"com.apple.system.opendirectoryd.libinfo", "com.apple.system.notification_center"}

// sysctlNames and sysctlPrefixes describe the machine. They leave out the
// arguments and environments of other processes.
var (
	sysctlNames = []string{
		"kern.argmax", "kern.boottime", "kern.hostname", "kern.hv_vmm_present", "kern.maxfiles", "kern.maxfilesperproc",
		"kern.maxproc", "kern.ngroups", "kern.secure_kernel", "kern.usrstack64", "kern.version", "vm.loadavg",
		"security.mac.lockdown_mode_state",
	}
	sysctlPrefixes = []string{"hw.", "machdep.", "kern.os", "sysctl."}
)

// system writes what every program needs, and no plan speaks of.
func (c *compiler) system() {
	byDefault := c.message("")
	fmt.Fprintf(&c.out, "(version 1)\n(deny default %s)\n", byDefault)
	// In version 1, the default does not reach these.
	fmt.Fprintf(&c.out, "(deny process-info* file-link file-clone file-map-executable nvram* %s)\n", byDefault)
	c.deny("mach-lookup", "", `(xpc-service-name-prefix "")`)
	// F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open for reading.
	c.deny("system-fcntl", "", "(fcntl-command 80 110)")

	c.out.WriteString("(allow process-fork ipc-posix-sem pseudo-tty)\n")
	// A refusal to say whether a file exists stops tools that search their parents.
	c.out.WriteString("(allow file-read-metadata file-test-existence)\n")
	c.allow("signal", "(target self)", "(target same-sandbox)")
	c.allow("process-info*", "(target self)", "(target same-sandbox)")
	member, _ := Services(c.mark)
	c.allow("mach-lookup", append(constants("global-name", machServices...), constants("global-name", member)...)...)
	c.allow("ipc-posix-shm-read*", constants("ipc-posix-name", "apple.shm.notification_center")...)
	c.allow("sysctl-read", append(constants("sysctl-name", sysctlNames...), constants("sysctl-name-prefix", sysctlPrefixes...)...)...)

	// The dynamic loader opens the root directory.
	c.allow("file-read-data", constants("literal", "/", "/dev/random", "/dev/urandom", "/dev/autofs_nowait")...)
	// The kernel gives the extension for each pty that the sandbox makes itself.
	c.allow(onDevice, append(constants("literal", "/dev/null", "/dev/zero", "/dev/tty", "/dev/ptmx", "/dev/dtracehelper"),
		`(subpath "/dev/fd")`, `(literal (param "TERMINAL"))`,
		`(require-all (regex "^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))`)...)
}

const onDevice = "file-read-data file-write-data file-ioctl"

func constants(kind string, values ...string) (filters []string) {
	for _, value := range values {
		filters = append(filters, "("+kind+` "`+value+`")`)
	}
	return filters
}

func (c *compiler) network() {
	if port := c.options.ProxyPort; port != 0 {
		c.allow("network-outbound", fmt.Sprintf(`(remote tcp "localhost:%d")`, port))
	}
	for _, port := range c.plan.Network.Publish {
		c.allow("network-bind network-inbound", fmt.Sprintf(`(local tcp "localhost:%d")`, port.Sandbox))
	}
	// Any other directory may hold a socket of the host's.
	c.allow("system-socket", "(socket-domain AF_UNIX)")
	c.allow("network-bind network-inbound network-outbound", c.scratch("home"), c.scratch("tmp"))
	for _, m := range c.plan.Mounts {
		if m.Kind == policy.MountSocket {
			c.allow("network-outbound", c.filter("literal", c.spell(m.Path)))
		}
	}
}
