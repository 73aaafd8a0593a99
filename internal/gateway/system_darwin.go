package gateway

import (
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// copy moves limit bytes, or all that come before the end of the stream.
func (s *stream) copy(limit int64) error {
	_, err := io.Copy(s, io.LimitReader(s.from, limit))
	return err
}

func (p *Process) path(name string) string { return filepath.Join(p.dir.Name(), name) }

// confineProcess keeps debuggers from the secrets in the gateway's memory.
func confineProcess() error { return unix.PtraceDenyAttach() }
