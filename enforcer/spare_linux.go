package enforcer

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A Spare is an init that is up in its namespaces and awaits a plan. Its owner
// passes it to [Prepare] or discards it, once.
type Spare struct {
	sandbox   *Sandbox
	taskLists int
	mounts    int // the host's mount table, as of before init copied it
}

// StartSpare does the part of [Prepare] that needs no plan. It reads only the
// options Account, Cgroup and Hold, which the sandbox then keeps.
func StartSpare(options Options) (*Spare, error) {
	if options.Account != nil && options.Account.UID == 0 {
		return nil, errRoot
	}
	mounts, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	spare := &Spare{sandbox: newSandbox(options), mounts: mounts}
	if spare.taskLists, err = spare.sandbox.launch(); err != nil {
		spare.sandbox.release()
		return nil, errors.Join(err, unix.Close(mounts))
	}
	return spare, nil
}

// Fresh reports whether init still runs, and has the mounts that the host has.
// It can be asked once.
func (s *Spare) Fresh() bool {
	changed, err := unix.Poll([]unix.PollFd{
		{Fd: int32(s.mounts), Events: unix.POLLPRI}, {Fd: int32(s.sandbox.pidFD), Events: unix.POLLIN},
	}, 0)
	return changed == 0 && err == nil
}

// Discard ends init, and returns once it has gone.
func (s *Spare) Discard() {
	unix.Close(s.mounts)
	s.sandbox.abort()
}

// launched returns the options' spare, or else starts an init.
func launched(options Options) (s *Sandbox, taskLists int, err error) {
	if spare := options.Spare; spare != nil {
		unix.Close(spare.mounts)
		s = spare.sandbox
		s.options = options
		return s, spare.taskLists, nil
	}
	s = newSandbox(options)
	if taskLists, err = s.launch(); err != nil {
		s.release()
	}
	return s, taskLists, err
}

// abort ends a sandbox whose messages nothing reads yet.
func (s *Sandbox) abort() {
	s.Kill()
	close(s.gone)
	s.Wait()
}
