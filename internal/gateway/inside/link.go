//go:build linux || darwin

// Package inside is the gateway's foothold in a sandbox's network namespace.
//
// A socket stays in the namespace in which it was made, whoever holds it. So
// the sandbox's init makes sockets and passes them out over a link, and the
// gateway never enters the namespace. Each message on the link is one byte,
// with descriptors attached:
//
//	init → gateway   1, with some of the [Greeting]'s fixed listeners
//	init → gateway   0, once, with its other sockets
//	gateway → init   an address family
//	init → gateway   0 with a new TCP socket, or an errno
package inside

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	moreFollows = 1
	// maxSockets is the most that the kernel passes in one message.
	maxSockets = 253
)

func send(link int, status byte, sockets ...int) error {
	var rights []byte
	if len(sockets) > 0 {
		rights = unix.UnixRights(sockets...)
	}
	for {
		if err := unix.Sendmsg(link, []byte{status}, rights, nil, unix.MSG_NOSIGNAL); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// A Link is the gateway's end. Its methods are safe for concurrent use.
type Link struct {
	conn    *net.UnixConn
	replies chan reply
	gone    chan struct{}
	mu      sync.Mutex // pairs a request with its reply
}

type reply struct {
	status  byte
	sockets []int
}

// A Greeting holds the sockets that only a privileged init can make.
type Greeting struct {
	Queries    net.PacketConn // DNS over UDP
	TCPQueries *net.TCPListener
	// Fixed holds the listeners for addresses, host ports and the explicit proxy.
	Fixed []*net.TCPListener
	// Resets yields the IP packets that refuse a connection to a stand-in. It
	// is nil when the plan reaches no host.
	Resets *os.File
}

// Open takes over the gateway's end of the link, and reads the greeting that
// [Setup] sent.
func Open(file *os.File) (*Link, Greeting, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, Greeting{}, fmt.Errorf("open the link to the sandbox's network: %w", err)
	}
	link := &Link{conn: unixConn, replies: make(chan reply, 1), gone: make(chan struct{})}
	greeting, err := link.greeting()
	if err != nil {
		conn.Close()
		for _, listener := range greeting.Fixed {
			if listener != nil {
				listener.Close()
			}
		}
		return nil, Greeting{}, fmt.Errorf("receive the sandbox's sockets: %w", err)
	}
	go link.readReplies()
	return link, greeting, nil
}

func (l *Link) greeting() (g Greeting, err error) {
	first, err := l.receive()
	for ; err == nil && first.status == moreFollows; first, err = l.receive() {
		for _, fd := range first.sockets {
			file := os.NewFile(uintptr(fd), "listener")
			listener, listenErr := tcpListener(file)
			file.Close()
			g.Fixed, err = append(g.Fixed, listener), cmp.Or(err, listenErr)
		}
		if err != nil {
			break
		}
	}
	if err != nil || OnHost {
		return g, err
	}
	if len(first.sockets) < 2 {
		closeAll(first.sockets)
		return g, io.ErrUnexpectedEOF
	}
	udp, tcp := os.NewFile(uintptr(first.sockets[0]), "dns"), os.NewFile(uintptr(first.sockets[1]), "dns")
	defer udp.Close()
	defer tcp.Close()
	if g.Queries, err = net.FilePacketConn(udp); err == nil {
		if g.TCPQueries, err = tcpListener(tcp); err != nil {
			g.Queries.Close()
		}
	}
	if rest := first.sockets[2:]; err == nil && len(rest) == 1 {
		g.Resets = os.NewFile(uintptr(rest[0]), "resets")
	} else {
		closeAll(rest)
	}
	return g, err
}

func (l *Link) receive() (reply, error) {
	status, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4*maxSockets))
	n, controlLen, _, _, err := l.conn.ReadMsgUnix(status, control)
	if err != nil || n == 0 {
		return reply{}, errors.Join(io.EOF, err)
	}
	r := reply{status: status[0]}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
		r.sockets, err = unix.ParseUnixRights(&messages[0])
	}
	return r, err
}

func (l *Link) readReplies() {
	defer close(l.gone)
	defer close(l.replies)
	for {
		r, err := l.receive()
		if err != nil {
			return
		}
		select {
		case l.replies <- r:
		default: // nobody asked for it
			closeAll(r.sockets)
			return
		}
	}
}

// Gone is closed once the sandbox's init has ended, or the link is closed.
func (l *Link) Gone() <-chan struct{} { return l.gone }

// Close hangs up, and unblocks the other methods.
func (l *Link) Close() error { return l.conn.Close() }

func tcpListener(file *os.File) (*net.TCPListener, error) {
	listener, err := net.FileListener(file)
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, errors.Join(unix.EPROTOTYPE, err)
	}
	return tcp, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
