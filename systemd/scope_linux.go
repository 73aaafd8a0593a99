package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	slice = "tenon.slice"

	busName          = "org.freedesktop.systemd1"
	managerPath      = "/org/freedesktop/systemd1"
	managerInterface = busName + ".Manager"
	// patience is D-Bus's customary limit on a call.
	patience = 25 * time.Second
)

// ErrNoManager means that systemd does not run here, or not for this user.
var ErrNoManager = errors.New("no systemd manager is running")

// A Manager makes scopes. It holds no connection, and so outlasts a restart of the bus.
type Manager struct {
	socket string
	group  string
}

// SystemManager returns the manager that is the host's first process.
func SystemManager(ctx context.Context) (*Manager, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, ErrNoManager
	}
	return findManager(ctx, "/run/dbus/system_bus_socket")
}

// UserManager returns the manager of the user whose $XDG_RUNTIME_DIR is set.
func UserManager(ctx context.Context) (*Manager, error) {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	if _, err := os.Stat(filepath.Join(dir, "systemd")); err != nil || !filepath.IsAbs(dir) {
		return nil, ErrNoManager
	}
	return findManager(ctx, filepath.Join(dir, "bus"))
}

func findManager(ctx context.Context, socket string) (*Manager, error) {
	m := &Manager{socket: socket}
	err := m.onBus(ctx, func(bus *dbus.Conn) error {
		// In a container that shares the host's bus, the number of one of our
		// processes would name a stranger.
		var seen uint32
		if err := bus.BusObject().Call("org.freedesktop.DBus.GetConnectionUnixProcessID", 0, bus.Names()[0]).Store(&seen); err != nil {
			return err
		}
		if int(seen) != os.Getpid() {
			return errors.New("it is in another pid namespace")
		}
		return bus.Object(busName, managerPath).StoreProperty(managerInterface+".ControlGroup", &m.group)
	})
	if err != nil {
		return nil, fmt.Errorf("reach systemd by %s: %w", socket, err)
	}
	return m, nil
}

// onBus connects for the length of one conversation.
func (m *Manager) onBus(ctx context.Context, talk func(*dbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bus, err := dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(m.socket),
		dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(strconv.Itoa(os.Geteuid()))))
	if err == nil {
		defer bus.Close()
		err = talk(bus)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// Group returns the cgroup below which the manager keeps its units.
func (m *Manager) Group() string { return path.Join("/", m.group) }

// ScopeGroup returns the cgroup of the sandbox with this id.
func (m *Manager) ScopeGroup(id string) string { return path.Join(m.Group(), slice, scopeName(id)) }

func scopeName(id string) string { return "tenon-" + id + ".scope" }

// A Scope is the unit of one sandbox. A limit of zero is no limit.
type Scope struct {
	ID, Description    string
	PID                int
	MemoryBytes, Tasks int64
}

type property struct {
	Name  string
	Value dbus.Variant
}

func (s Scope) properties() []property {
	orInfinity := func(limit int64) dbus.Variant { return dbus.MakeVariant(cmp.Or(uint64(limit), math.MaxUint64)) }
	properties := []property{
		{"Description", dbus.MakeVariant(s.Description)},
		{"Slice", dbus.MakeVariant(slice)},
		{"PIDs", dbus.MakeVariant([]uint32{uint32(s.PID)})},
		{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
		// Delegation leaves freezing to Tenon. It also keeps systemd from ending
		// the whole scope when the kernel kills one process for memory, which
		// older versions have no OOMPolicy to say.
		{"DelegateControllers", dbus.MakeVariant([]string{"memory", "pids"})},
		{"MemoryMax", orInfinity(s.MemoryBytes)},
		{"TasksMax", orInfinity(s.Tasks)},
		{"TimeoutStopUSec", dbus.MakeVariant(uint64((10 * time.Second).Microseconds()))},
	}
	if s.MemoryBytes != 0 { // swap would lift the limit
		properties = append(properties, property{"MemorySwapMax", dbus.MakeVariant(uint64(0))})
	}
	return properties
}

// Start returns once the scope's process is inside it. The manager removes the
// scope when its last process ends.
func (m *Manager) Start(ctx context.Context, scope Scope) error {
	name := scopeName(scope.ID)
	err := m.onBus(ctx, func(bus *dbus.Conn) error {
		ended := make(chan *dbus.Signal, 4)
		bus.Signal(ended)
		if err := bus.AddMatchSignal(dbus.WithMatchSender(busName), dbus.WithMatchInterface(managerInterface),
			dbus.WithMatchMember("JobRemoved"), dbus.WithMatchArg(2, name)); err != nil {
			return err
		}
		var job dbus.ObjectPath
		var noOtherUnits []struct {
			Name       string
			Properties []property
		}
		call := bus.Object(busName, managerPath).Call(managerInterface+".StartTransientUnit", 0, name, "fail", scope.properties(), noOtherUnits)
		if err := call.Store(&job); err != nil {
			return err
		}
		return awaitJob(ended, job)
	})
	if err != nil {
		return fmt.Errorf("have systemd start %s: %w", name, err)
	}
	return nil
}

func awaitJob(signals <-chan *dbus.Signal, job dbus.ObjectPath) error {
	for signal := range signals {
		var number uint32
		var ended dbus.ObjectPath
		var unit, result string
		if dbus.Store(signal.Body, &number, &ended, &unit, &result) != nil || ended != job {
			continue
		}
		if result != "done" {
			return fmt.Errorf("its job ended as %q\nhint: journalctl -u %s says why", result, unit)
		}
		return nil
	}
	return dbus.ErrClosed
}
