//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"

	"github.com/cilium/ebpf"
)

// pidLevel returns the value of the programs' service_level: how deeply this
// process's pid namespace is nested.
func pidLevel() (uint32, error) {
	var objects levelObjects
	if err := loadLevelObjects(&objects, nil); err != nil {
		return 0, fmt.Errorf("load a raw tracepoint program: %w\nhint: kernel events need root, and Linux 5.15 or later", err)
	}
	defer objects.Close()
	level, err := objects.PidLevel.Run(&ebpf.RunOptions{})
	if err != nil {
		return 0, fmt.Errorf("find the service's pid namespace: %w", err)
	}
	return level, nil
}
