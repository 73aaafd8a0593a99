package fleet

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Program finds tenon-fleet, the one program that speaks NATS. The library would
// slow the start of every sandbox, and a broker can make it allocate any amount.
func Program() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{".", "../libexec/tenon"} {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), dir, "tenon-fleet")); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the program tenon-fleet is missing\nhint: install it in " + filepath.Dir(self))
}
