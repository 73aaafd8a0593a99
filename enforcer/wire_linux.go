package enforcer

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A messageKind says what a message's body holds.
type messageKind byte

const (
	// From the launcher.
	msgSetup   messageKind = iota + 1 // setup, with the descriptors that it counts
	msgWatch                          // a fanotify group, or none if marking failed
	msgStart                          // startRequest, with the streams that it names
	msgSignal                         // signalRequest
	msgNarrow                         // policy.Tools
	msgVerdict                        // verdict

	// From init.
	msgReady    // with the mounts to watch
	msgFailed   // failure
	msgStarted  // startReply, with the pty's master
	msgStatus   // statusReport
	msgNarrowed // no body
	msgFinding  // findingReport
	msgRefusal  // broker.Refusal, on the lifeline

	// From a later launcher: on the lifeline with a new control socket, and
	// then on that socket with a rejoinRequest.
	msgRejoin
)

// wireVersion covers all that passes after the set-up, when init may be older
// than its launcher: the framing, the kinds, the bodies and the exit record.
const wireVersion = 1

const (
	headerSize = 5
	// maxMessage bounds a body. The kernel takes no more arguments than this.
	maxMessage = 16 << 20
	// maxFDs is SCM_MAX_FD.
	maxFDs = 253
)

type message struct {
	kind messageKind
	body []byte
	fds  []int
	// epoch, in init, says which launcher sent it.
	epoch uint64
}

// decode reads a message's body. Unlike JSON, gob keeps a file name or an
// argument that is not UTF-8 intact.
func decode[T any](m message) (T, error) {
	var body T
	err := gob.NewDecoder(bytes.NewReader(m.body)).Decode(&body)
	return body, err
}

// A wire is one end of a stream socket between the launcher and init. Any
// number of goroutines may send; one may receive.
type wire struct {
	file *os.File
	raw  syscall.RawConn
	mu   sync.Mutex // keeps messages whole
}

// newWire takes over fd. If it is non-blocking, waiting on it takes no thread.
func newWire(fd int) *wire {
	file := os.NewFile(uintptr(fd), "sandbox control")
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &wire{file: file, raw: raw}
}

func send[T any](w *wire, kind messageKind, body T, fds ...int) error {
	buffer := bytes.NewBuffer(make([]byte, headerSize, 1024))
	if err := gob.NewEncoder(buffer).Encode(body); err != nil {
		return err
	}
	return w.write(kind, buffer.Bytes(), fds)
}

// signal sends a message that has no body.
func (w *wire) signal(kind messageKind, fds ...int) error {
	return w.write(kind, make([]byte, headerSize), fds)
}

func (w *wire) write(kind messageKind, data []byte, fds []int) error {
	if len(data) > maxMessage {
		return fmt.Errorf("%d bytes are more than a sandbox can be sent", len(data))
	}
	data[0] = byte(kind)
	binary.NativeEndian.PutUint32(data[1:], uint32(len(data)-headerSize))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	waitErr := w.raw.Write(func(fd uintptr) bool {
		for len(data) > 0 {
			var n int
			if n, err = unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL); err == nil {
				data, rights = data[n:], nil
			} else if !errors.Is(err, unix.EINTR) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
		return true
	})
	return errors.Join(err, waitErr)
}

// header reads the next message's kind, size and descriptors.
func (w *wire) header(flags int) (m message, size uint32, err error) {
	var header [headerSize]byte
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	var n, controlSize int
	waitErr := w.raw.Read(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, controlSize, _, _, err = unix.Recvmsg(int(fd), header[:], control, flags|unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(err, waitErr); err != nil || n < headerSize {
		return m, 0, errors.Join(io.EOF, err)
	}
	m.kind = messageKind(header[0])
	if controls, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(controls) > 0 {
		m.fds, err = unix.ParseUnixRights(&controls[0])
	}
	return m, binary.NativeEndian.Uint32(header[1:]), err
}

func (w *wire) receive() (message, error) {
	m, size, err := w.header(0)
	if err != nil {
		return m, err
	}
	if size > maxMessage {
		return m, fmt.Errorf("a message of %d bytes is too large", size)
	}
	m.body = make([]byte, size)
	_, err = io.ReadFull(w.file, m.body)
	return m, err
}

// peek returns copies of the next message's descriptors, and leaves it queued.
func (w *wire) peek() (message, error) {
	m, _, err := w.header(unix.MSG_PEEK)
	return m, err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// descriptor returns f's number. Unlike f.Fd, it leaves the file's blocking
// mode, which other processes share, as it is.
func descriptor(f *os.File) int {
	fd := -1
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(number uintptr) { fd = int(number) })
	}
	return fd
}
