package integration

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TCGETS
	setsid     = "setsid"
)

func withDefaultSignals(argv []string) []string {
	return append([]string{"env", "--default-signal"}, argv...)
}

func countSleepers(seconds string) (count int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if line, _ := os.ReadFile(name); string(line) == "sleep\x00"+seconds+"\x00" {
			count++
		}
	}
	return count
}
