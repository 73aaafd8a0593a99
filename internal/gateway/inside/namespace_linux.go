package inside

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// OnHost says whether a sandbox shares the host's network.
const OnHost = false

// Accept takes a waiting connection, and keeps it from any program executed.
func Accept(listener int) (int, error) {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	return fd, err
}

// clientAddress is the source of every connection to a stand-in, which lets
// one raw socket see those connections and no others.
func clientAddress() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 54}) }

// Serve answers the gateway until it hangs up. It needs no capability.
func Serve(link *os.File) {
	defer link.Close()
	fd := int(link.Fd())
	for family := make([]byte, 1); ; {
		if n, err := link.Read(family); n == 0 || err != nil {
			return
		}
		socket, err := newSocket(family[0])
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			err = send(fd, byte(errno))
		} else {
			err = send(fd, 0, socket)
			unix.Close(socket)
		}
		if err != nil {
			return
		}
	}
}

// socket returns a new, non-blocking TCP socket in the namespace.
func (l *Link) socket(addr netip.Addr) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := l.conn.Write([]byte{familyOf(addr)}); err != nil {
		return -1, err
	}
	r, open := <-l.replies
	switch {
	case !open:
		return -1, net.ErrClosed
	case len(r.sockets) == 1:
		return r.sockets[0], nil
	case r.status != 0:
		return -1, unix.Errno(r.status)
	}
	closeAll(r.sockets)
	return -1, unix.EMFILE // the kernel drops what the receiver has no room for
}

// Listen listens at an address in the namespace.
func (l *Link) Listen(at netip.AddrPort) (*net.TCPListener, error) {
	fd, err := l.socket(at.Addr())
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), at.String())
	defer file.Close()
	if err := listen(fd, at); err != nil {
		return nil, err
	}
	return tcpListener(file)
}

// Dial connects to a server in the namespace.
func (l *Link) Dial(to netip.AddrPort) (*net.TCPConn, error) {
	fd, err := l.socket(to.Addr())
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), to.String())
	defer file.Close()
	if err := connect(file, to); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil, errors.Join(unix.EPROTOTYPE, err)
	}
	return tcp, nil
}
