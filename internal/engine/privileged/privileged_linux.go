// Package privileged makes the service's engine: the same as the client's,
// with the parts that need root. It is apart so that the client links no BPF.
package privileged

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/tenon-project/tenon/bpf"
	"github.com/tenon-project/tenon/enforcer"
	"github.com/tenon-project/tenon/internal/account"
	"github.com/tenon-project/tenon/internal/auditlog"
	"github.com/tenon-project/tenon/internal/cgroup"
	"github.com/tenon-project/tenon/internal/engine"
	"github.com/tenon-project/tenon/internal/gateway"
	"github.com/tenon-project/tenon/internal/kernel"
	"github.com/tenon-project/tenon/policy"
)

// Options names the service's places, by absolute paths.
type Options struct {
	ConfigDir, StateDir, Socket string
	Log                         *auditlog.Log
	Logger                      *slog.Logger
}

// Open probes the kernel by attaching to it. What it lacks is logged, and named
// in each sandbox's start event. The function returned ends every sandbox and
// detaches.
func Open(o Options) (*engine.Engine, func(), error) {
	runDir := o.Socket + ".d"
	config := engine.Config{
		Log:      func() (*auditlog.Log, error) { return o.Log, nil },
		Client:   findClient(),
		StateDir: o.StateDir,
		RunDir:   filepath.Join(runDir, "sandboxes"),
		Hidden:   []string{o.ConfigDir, o.StateDir, o.Socket, runDir},
		Warn:     func(err error) { o.Logger.Warn("a sandbox left something behind", "error", err) },
	}
	if err := errors.Join(os.RemoveAll(config.RunDir), makePassable(runDir), makePassable(config.RunDir)); err != nil {
		return nil, nil, fmt.Errorf("make the service's run directory: %w", err)
	}
	network, err := gateway.OpenProcess(filepath.Join(runDir, "gateway"))
	if err != nil {
		return nil, nil, err
	}
	config.Gateway = network
	parts := append(attach(&config, o), network)

	e := engine.New(config)
	stopWatching := o.Log.Watch(e.LogChanged)
	return e, func() {
		e.Close()
		stopWatching()
		for _, part := range slices.Backward(parts) {
			if err := part.Close(); err != nil {
				o.Logger.Warn("could not clean up", "error", err)
			}
		}
	}, nil
}

// findClient looks for tenon beside this program, and then on the PATH. It
// returns "" unless every user can reach it.
func findClient() string {
	self, _ := os.Executable()
	for _, name := range []string{filepath.Join(filepath.Dir(self), "tenon"), "tenon"} {
		found, err := exec.LookPath(name)
		if err == nil {
			found, err = filepath.EvalSymlinks(found)
		}
		const nobody = 65534
		if err == nil && (account.Account{UID: nobody, GID: nobody}).Do(func() error { _, err := os.Stat(found); return err }) == nil {
			return found
		}
	}
	return ""
}

// makePassable makes a directory that users can pass through but not list.
func makePassable(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o711)
}

// attach fills in config's features and the parts behind them, which it returns.
func attach(config *engine.Config, o Options) (parts []io.Closer) {
	f := &config.Features
	*f = kernel.Probe()
	f.Service, f.Root, f.Fanotify = true, false, enforcer.CanWatch()
	f.MemoryLimit, f.ProcessLimit, f.Tracepoints, f.Trampolines, f.BPFLSM = true, true, true, true, true
	*f = kernel.Without(*f, os.Getenv("TENON_TEST_WITHOUT"))
	attached := func(feature string, err error) bool {
		if err != nil {
			o.Logger.Info("running without "+feature, "reason", err)
		}
		return err == nil
	}

	tree, err := cgroup.OpenSystem(context.Background())
	if !attached("systemd's scopes", err) {
		// Two services on one host must not sweep each other's groups.
		name := sha256.Sum256([]byte(o.StateDir))
		tree, err = cgroup.Open(fmt.Sprintf("%x", name[:4]))
	}
	if attached("cgroups", err) {
		config.Cgroups, parts = tree, append(parts, tree)
	}
	f.MemoryLimit = f.MemoryLimit && err == nil && tree.Memory()
	f.ProcessLimit = f.ProcessLimit && err == nil && tree.Processes()
	if f.CgroupV2 = f.CgroupV2 && err == nil; !f.CgroupV2 { // by which the programs know a sandbox
		f.Tracepoints, f.BPFLSM = false, false
	}

	if f.Tracepoints {
		var options []bpf.Option
		if !f.Trampolines {
			options = append(options, bpf.WithoutFexit())
		}
		recorder, err := bpf.NewRecorder(options...)
		if f.Tracepoints = attached("kernel events", err); f.Tracepoints {
			config.Events, parts = recorder, append(parts, recorder)
			f.Trampolines = f.Trampolines && attached("fexit programs", recorder.FexitError())
		}
	}
	f.Trampolines = f.Trampolines && f.Tracepoints

	if f.BPFLSM {
		lsm, err := bpf.NewLSM()
		if f.BPFLSM = attached("BPF LSM", err); f.BPFLSM {
			config.Anchor, parts = lsm.Anchor(), append(parts, lsm)
			compulsory := &compeller{lsm: lsm}
			config.Compel, parts = compulsory.replace, append(parts, compulsory)
			config.Confine = func(cgroupID uint64, plan *policy.Plan) (engine.Confinement, error) {
				confinement, err := lsm.Confine(cgroupID, plan)
				if err != nil {
					return nil, err
				}
				return confinement, nil
			}
		}
	}
	return parts
}
