package enforcer

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// A refusalReader delivers init's refusals. They have a socket of their own, so
// that any goroutine can drain it without waiting behind other messages.
type refusalReader struct {
	wire    *wire
	deliver func(Refusal)
	mu      sync.Mutex // held while reading and delivering
}

func (r *refusalReader) start() {
	go func() {
		// The poller only wakes this goroutine; the reading is sync's.
		_ = r.wire.raw.Read(func(uintptr) bool { return !r.sync() })
	}()
}

// sync delivers all that is queued, and reports whether more may come.
func (r *refusalReader) sync() (open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.wire.raw.Control(func(fd uintptr) {
		for {
			// Asking with no room gives the size of the next packet.
			size, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
			if err != nil || size < headerSize {
				open = errors.Is(err, unix.EAGAIN)
				return
			}
			packet := make([]byte, size)
			if _, err := unix.Read(int(fd), packet); err != nil {
				return
			}
			if refusal, err := decode[Refusal](message{body: packet[headerSize:]}); err == nil && r.deliver != nil {
				r.deliver(refusal)
			}
		}
	})
	return open
}
