package namespaces

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzMountTable names a mount as any user can, and spells it as the kernel does.
func FuzzMountTable(f *testing.F) {
	f.Add("/a b\\040\t\n9 1 0:1 / /forged")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, name string) {
		got, err := parseMounts("36 35 8:1 / " + escape.Replace(name) + " rw - ext4 /dev/a rw\n")
		if want := []Mount{{ID: 36, Device: unix.Mkdev(8, 1), Path: name}}; !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v: %v", got, want, err)
		}
		if mounts, err := parseMounts(name); err == nil && len(mounts) > strings.Count(name, "\n")+1 {
			t.Errorf("%q lists %d mounts", name, len(mounts))
		}
	})
}
