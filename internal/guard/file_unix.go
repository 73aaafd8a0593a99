//go:build unix

package guard

import (
	"errors"
	"fmt"
	"io"
	"syscall"
)

// File judges the open file fd, whose path is name. It leaves the descriptor
// open and its offset alone. Anything but a regular file is clean.
func (j *Judge) File(name string, fd int) (Verdict, error) {
	var stat syscall.Stat_t
	if err := syscall.Fstat(fd, &stat); err != nil {
		return Verdict{}, fmt.Errorf("stat %s: %w", name, err)
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return Verdict{}, nil
	}
	return j.Read(name, descriptor(fd), stat.Size)
}

// descriptor reads a file that it does not own, which an os.File would close.
type descriptor int

func (d descriptor) ReadAt(p []byte, offset int64) (int, error) {
	for done := 0; done < len(p); {
		n, err := syscall.Pread(int(d), p[done:], offset+int64(done))
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return done, err
		case n == 0:
			return done, io.EOF
		}
		done += n
	}
	return len(p), nil
}
