//go:build !darwin

package account

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

func getent(database, key string) (string, error) {
	const statusNotFound = 2
	out, err := exec.Command("/usr/bin/getent", database, "--", key).Output()
	var exit *exec.ExitError
	if errors.Is(err, os.ErrNotExist) || errors.As(err, &exit) && exit.ExitCode() == statusNotFound {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("getent %s %s: %w", database, key, err)
	}
	return string(out), nil
}
