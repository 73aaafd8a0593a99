package integration

import (
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TIOCGETA
	setsid     = `perl -MPOSIX -e 'setsid; exec @ARGV'`
)

func withDefaultSignals(argv []string) []string {
	return append([]string{"perl", "-e", `$SIG{$_} = "DEFAULT" for qw(HUP INT QUIT); exec @ARGV`}, argv...)
}

func countSleepers(seconds string) int {
	listing, _ := exec.Command("ps", "-A", "-o", "args=").Output()
	return strings.Count("\n"+string(listing), "\nsleep "+seconds+"\n")
}
