package broker

import (
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxWorkers bounds the threads of a pool. Further requests wait.
const maxWorkers = 128

// A pool keeps one thread waiting for the next request, however many are held
// up by a FIFO, a slow disk or the owner's approval.
type pool struct {
	idle, workers atomic.Int32
}

// add starts a worker that calls serve for ever. serve waits for one request,
// calls busy once, and answers.
func (p *pool) add(serve func(busy func())) {
	if p.workers.Add(1) > maxWorkers {
		p.workers.Add(-1)
		return
	}
	p.idle.Add(1)
	go func() {
		// A worker needs a umask of its own, to take on each caller's.
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			panic(fmt.Errorf("give a worker its own umask: %w", err))
		}
		busy := func() {
			if p.idle.Add(-1) == 0 {
				p.add(serve)
			}
		}
		for {
			serve(busy)
			p.idle.Add(1)
		}
	}()
}
