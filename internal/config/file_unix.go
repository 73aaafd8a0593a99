//go:build unix

package config

import (
	"fmt"
	"os"
	"syscall"
)

func checkWriters(path string, owner uint32) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if uid := info.Sys().(*syscall.Stat_t).Uid; uid != 0 && uid != owner {
		return fmt.Errorf("%s belongs to uid %d, who could grant themselves anything\nhint: chown root %[1]s", path, uid)
	}
	if info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s can be written by others than its owner\nhint: chmod go-w %[1]s", path)
	}
	return nil
}
