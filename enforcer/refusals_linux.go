package enforcer

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A refusalReader delivers init's refusals, and the findings that need no
// answer. They come on the lifeline, so that any goroutine can drain them
// without waiting behind other messages, and so that they keep for the next
// launcher. When it is full, the call that was refused waits.
type refusalReader struct {
	wire    *wire
	deliver func(message)
	mu      sync.Mutex // held while reading and delivering
}

func (s *Sandbox) newRefusalReader(lifeline int) *refusalReader {
	return &refusalReader{wire: newWire(lifeline), deliver: func(m message) {
		if m.kind == msgFinding {
			_ = s.answerFinding(m) // one that cannot be read holds nothing up
		} else if refusal, err := decode[Refusal](m); err == nil && s.options.Refused != nil {
			s.options.Refused(refusal)
		}
	}}
}

// stop undoes start.
func (r *refusalReader) stop() { _ = r.wire.file.SetReadDeadline(time.Unix(1, 0)) }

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
			if errors.Is(err, unix.ECONNRESET) {
				continue // init ended before it read of a new launcher, and its packets follow
			}
			if err != nil || size < headerSize {
				open = errors.Is(err, unix.EAGAIN)
				return
			}
			packet := make([]byte, size)
			if _, err := unix.Read(int(fd), packet); err != nil {
				return
			}
			r.deliver(message{kind: messageKind(packet[0]), body: packet[headerSize:]})
		}
	})
	return open
}
