package namespaces

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Mount is one mount in the caller's namespace.
type Mount struct {
	ID     uint64
	Device uint64
	Path   string
}

// Mounts lists the caller's mounts.
func Mounts() ([]Mount, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return parseMounts(string(table))
}

func parseMounts(table string) ([]Mount, error) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []Mount
	for line := range strings.Lines(table) {
		fields := append(strings.SplitN(line, " ", 6), "", "", "", "")
		majorText, minorText, _ := strings.Cut(fields[2], ":")
		id, idErr := strconv.ParseUint(fields[0], 10, 64)
		major, majorErr := strconv.ParseUint(majorText, 10, 32)
		minor, minorErr := strconv.ParseUint(minorText, 10, 32)
		if err := errors.Join(idErr, majorErr, minorErr); err != nil {
			return nil, fmt.Errorf("read the mount table: %w", err)
		}
		mounts = append(mounts, Mount{ID: id, Device: unix.Mkdev(uint32(major), uint32(minor)), Path: unescape.Replace(fields[4])})
	}
	return mounts, nil
}
