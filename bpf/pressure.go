//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const (
	// thawBacklog is how many bytes a frozen sandbox may still have waiting
	// when it is thawed. The kernel's alarm comes at four times as much.
	thawBacklog = 128 << 10
	thawPoll    = 2 * time.Millisecond
)

// readAlarms freezes the sandboxes that outrun the log, and thaws them when it
// has caught up. It never waits for Emit, so it works while the log is stalled.
func (r *Recorder) readAlarms() {
	var sample ringbuf.Record
	held := map[*watch]bool{}
	for {
		var deadline time.Time
		if len(held) > 0 {
			deadline = time.Now().Add(thawPoll)
		}
		r.alarms.SetDeadline(deadline)
		err := r.alarms.ReadInto(&sample)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err == nil {
			alarm := (*eventsAlarm)(unsafe.Pointer(&sample.RawSample[0]))
			if w := r.watchOf(alarm.Serial); w != nil {
				w.gate.hold(int(alarm.Stopped))
				held[w] = true
			}
		}
		if r.records.AvailableBytes() >= r.records.BufferSize()/2 {
			continue
		}
		for w := range held {
			if w.gate.releaseIfCaughtUp() {
				delete(held, w)
			}
		}
	}
}

// A gate holds one sandbox still.
type gate struct {
	freeze func(bool) error
	tally  *eventsTally

	mu      sync.Mutex
	closed  bool
	frozen  bool
	stopped []int // the processes that the kernel sent SIGSTOP
}

// hold freezes the sandbox. If that fails, the kernel's SIGSTOP still holds it.
func (g *gate) hold(stopped int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if stopped != 0 {
		g.stopped = append(g.stopped, stopped)
	}
	if !g.frozen && !g.closed {
		g.frozen = g.freeze(true) == nil
	}
}

func (g *gate) releaseIfCaughtUp() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		consumed := atomic.LoadUint64(&g.tally.Consumed)
		if int64(atomic.LoadUint64(&g.tally.Produced)-consumed) > thawBacklog {
			return false
		}
		atomic.StoreUint64(&g.tally.Alarmed, 0)
	}
	return g.release() || g.closed
}

// release reports whether the sandbox runs again.
func (g *gate) release() bool {
	for _, pid := range g.stopped {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed since
	}
	g.stopped = nil
	if g.frozen {
		g.frozen = g.freeze(false) != nil
	}
	return !g.frozen
}

func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release()
	g.closed, g.frozen = true, false
}
