//go:build linux

package inside

import (
	"net"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAcceptedConnectionsAreNotPaced(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fd, err := newSocket(unix.AF_INET)
	must(err)
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	must(listen(fd, netip.MustParseAddrPort("127.0.0.1:0")))
	listener, err := tcpListener(file)
	must(err)
	defer listener.Close()

	client, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	defer client.Close()
	accepted, err := listener.AcceptTCP()
	must(err)
	defer accepted.Close()
	socket, err := accepted.File()
	must(err)
	defer socket.Close()

	got, err := unix.GetsockoptString(int(socket.Fd()), unix.SOL_TCP, unix.TCP_CONGESTION)
	must(err)
	if got != "reno" {
		t.Errorf("congestion control is %q, want reno", got)
	}
}
