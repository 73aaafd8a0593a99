package enforcer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/internal/broker"
	"github.com/tenon-project/tenon/policy"
)

// A supervisor is init once it is confined: it starts commands and reaps.
type supervisor struct {
	config  setup
	control *wire
	broker  *broker.Broker
	screen  *screen
	starts  chan message

	// mu is held from a fork until its reply is sent, so that the command's end
	// is never reported first.
	mu       sync.Mutex
	first    int
	commands map[int]bool
	forking  atomic.Bool // while a new command has not reached exec
}

// supervise serves the launcher until it hangs up.
func supervise(control *wire, config setup) error {
	// A thread in vfork keeps its share of the scheduler while its child waits
	// in exec for another thread's answer.
	runtime.GOMAXPROCS(min(max(runtime.GOMAXPROCS(0), 2), 8))
	s := &supervisor{config: config, control: control, starts: make(chan message), commands: map[int]bool{}}
	refusals := newWire(fdRefusals)
	brokerConfig := broker.Config{
		Plan: config.Plan, Layers: config.Layers, PrivateDevices: config.PrivateDevices, BeforeExec: s.beforeExec,
		Covered: slices.Collect(maps.Keys(config.WritableFiles)),
		Refused: func(r broker.Refusal) { _ = send(refusals, msgRefusal, r) }, // fails only as the sandbox ends
	}
	var err error
	if config.Screen {
		if s.screen, err = newScreen(config.Plan, control); err != nil {
			return err
		}
		brokerConfig.Screen = s.screen.passes
	}
	if s.broker, err = broker.New(brokerConfig); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- s.startCommands() }()
	go func() { failed <- s.obey() }()
	if config.Group != 0 {
		s.broker.Watch(config.Group)
	}
	return <-failed
}

// obey carries out the launcher's requests.
func (s *supervisor) obey() error {
	for {
		m, err := s.control.receive()
		if err != nil {
			return nil // it has gone, and the sandbox goes with it
		}
		switch m.kind {
		case msgStart:
			s.starts <- m
		case msgSignal:
			var request signalRequest
			if request, err = decode[signalRequest](m); err == nil {
				_ = unix.Kill(request.PID, unix.Signal(request.Signal)) // it may have just ended
			}
		case msgNarrow:
			var tools policy.Tools
			if tools, err = decode[policy.Tools](m); err == nil {
				s.broker.Narrow(tools)
				err = s.control.signal(msgNarrowed)
			}
		case msgVerdict:
			err = s.screen.settle(m)
		default:
			err = fmt.Errorf("unknown request %d", m.kind)
		}
		if err != nil {
			return err
		}
	}
}

// reap collects every process that ends in the sandbox, and ends the sandbox
// with its first command.
func (s *supervisor) reap() {
	for {
		var waited unix.WaitStatus
		pid, err := unix.Wait4(-1, &waited, unix.WUNTRACED|unix.WALL, nil)
		if err != nil {
			continue // EINTR: the first command is a child until it is reaped below
		}
		s.mu.Lock()
		known, status := s.commands[pid], statusOf(waited)
		if !status.Stopped {
			delete(s.commands, pid)
		}
		if pid == s.first && !status.Stopped {
			s.finish(status)
		}
		s.mu.Unlock()
		if known {
			_ = send(s.control, msgStatus, statusReport{PID: pid, Status: status}) // obey notices a launcher that is gone
		}
	}
}

// finish ends all other processes before it reports, so that the launcher need
// not wait for the kernel to take the namespaces down.
func (s *supervisor) finish(status Status) {
	for {
		_ = unix.Kill(-1, unix.SIGKILL) // ESRCH once none is left
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) == nil {
		status.CPU, status.PeakMemory = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), usage.Maxrss<<10
	}
	_ = send(s.control, msgStatus, statusReport{PID: s.first, Status: status}) // the launcher may be gone
	os.Exit(0)
}

func statusOf(waited unix.WaitStatus) Status {
	switch {
	case waited.Stopped():
		return Status{Code: signalled + int(waited.StopSignal()), Stopped: true}
	case waited.Signaled():
		return Status{Code: signalled + int(waited.Signal())}
	default:
		return Status{Code: waited.ExitStatus()}
	}
}
