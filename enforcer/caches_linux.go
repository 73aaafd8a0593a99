package enforcer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/namespaces"
	"github.com/tenon-project/tenon/policy"
)

// mountCache shows a cache whose changes never reach the host's.
func mountCache(root *namespaces.Root, m policy.Mount, access namespaces.Access) error {
	if !m.Seeded {
		return mountOwnDirectory(root, m, filepath.Join(m.Source, "files"), access)
	}
	layer, err := claimLayer(m.Source)
	if err != nil {
		return err
	}
	upper, work := filepath.Join(layer, "upper"), filepath.Join(layer, "work")
	// Overlayfs leaves this mark on a layer that it did not sync.
	if err := os.RemoveAll(filepath.Join(work, "work", "incompat")); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(upper, 0o700), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	if err := root.Overlay(m.Path, upper, work, access); err == nil {
		root.Own(m.Path)
		return nil
	}
	// Not every file system can be a layer. The cache then starts out empty.
	return mountOwnDirectory(root, m, filepath.Join(m.Source, "files"), access)
}

// claimLayer returns a directory that no other sandbox is using as an upper
// layer. The lock lasts as long as init: its descriptor is never closed.
func claimLayer(cache string) (string, error) {
	for n := 0; ; n++ {
		layer := filepath.Join(cache, "layer"+strconv.Itoa(n))
		if err := os.MkdirAll(layer, 0o700); err != nil {
			return "", err
		}
		// A file, not the directory: init must hold no way back into the host.
		lock, err := unix.Open(filepath.Join(layer, "lock"), unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return "", err
		}
		if err = unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return layer, nil
		}
		unix.Close(lock)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return "", err
		}
	}
}

func mountOwnDirectory(root *namespaces.Root, m policy.Mount, dir string, access namespaces.Access) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root.Own(m.Path)
	return root.Bind(dir, m.Path, access)
}

// mountPrivateCopy shows the sandbox's own version of a file or directory.
func mountPrivateCopy(root *namespaces.Root, m policy.Mount, access namespaces.Access) error {
	info, err := os.Lstat(m.Source)
	if errors.Is(err, fs.ErrNotExist) && m.Seeded {
		if err = seed(m.Source, m.Path); err == nil {
			info, err = os.Lstat(m.Source)
		}
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return mountOwnDirectory(root, m, m.Source, access)
	}
	if err != nil {
		return err
	}
	return root.Bind(m.Source, m.Path, access)
}

// seed copies the host's regular file, if it has one. A directory starts empty.
func seed(copyPath, hostPath string) error {
	pinned, err := namespaces.Pin(hostPath)
	if err != nil {
		return err
	}
	defer unix.Close(pinned)
	content, err := os.ReadFile("/proc/self/fd/" + strconv.Itoa(pinned))
	if errors.Is(err, unix.EISDIR) {
		return fs.ErrNotExist
	}
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(copyPath), 0o700)); err != nil {
		return err
	}
	return os.WriteFile(copyPath, content, 0o600)
}
