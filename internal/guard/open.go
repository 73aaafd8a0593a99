package guard

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// ErrNotRegular is returned for a directory, FIFO, socket or device.
var ErrNotRegular = errors.New("not a regular file")

// Open opens a regular file and returns its size. It opens no device, since
// that alone can have an effect, and never waits for a FIFO's writer.
func Open(name string) (*os.File, int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, ErrNotRegular
	}
	return OpenListed(name)
}

// OpenListed is [Open] for a name that was just seen to be a regular file.
func OpenListed(name string) (*os.File, int64, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, 0, errors.Join(ErrNotRegular, err)
	}
	return file, info.Size(), nil
}

// RepositoryRoot returns the top of the git work tree that holds the absolute
// path dir, or else dir and false.
func RepositoryRoot(dir string) (string, bool) {
	for root := dir; ; root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			return root, true
		}
		if root == filepath.Dir(root) {
			return dir, false
		}
	}
}
