//go:build unix

package rpc

import (
	"errors"
	"net"
	"os"
	"runtime"
	"syscall"
)

func receive(conn *net.UnixConn, p []byte) (int, []*os.File, error) {
	control := make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, controlLen, flags, _, err := conn.ReadMsgUnix(p, control)
	if err != nil || controlLen == 0 && flags&syscall.MSG_CTRUNC == 0 {
		return n, nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLen])
	var files []*os.File
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i]) // other kinds hold no files
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed file"))
		}
	}
	if flags&syscall.MSG_CTRUNC != 0 {
		return 0, files, errors.New("some passed files were dropped: too many were sent, or too many are open")
	}
	return n, files, err
}

func transmit(conn *net.UnixConn, p []byte, files []*os.File) (int, error) {
	fds := make([]int, len(files))
	for i, f := range files {
		// File.Fd would turn the file blocking, for every process that has it.
		raw, err := f.SyscallConn()
		if err != nil {
			return 0, err
		}
		if err := raw.Control(func(fd uintptr) { fds[i] = int(fd) }); err != nil {
			return 0, err
		}
	}
	n, _, err := conn.WriteMsgUnix(p, syscall.UnixRights(fds...), nil)
	runtime.KeepAlive(files)
	return n, err
}
