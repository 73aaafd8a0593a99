//go:build !unix

package rpc

import (
	"errors"
	"net"
	"os"
)

func receive(conn *net.UnixConn, p []byte) (int, []*os.File, error) {
	n, err := conn.Read(p)
	return n, nil, err
}

func transmit(*net.UnixConn, []byte, []*os.File) (int, error) {
	return 0, errors.New("this system cannot pass files over a socket")
}
