package policy

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// FS is the host's file system, as the user sees it. It is given absolute
// paths with no symbolic link before their last component.
type FS interface {
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	// ReadDir lists a directory, in any order.
	ReadDir(name string) ([]fs.DirEntry, error)
	// ReadFile reads a regular file of at most limit bytes. It must follow no
	// link and wait for no pipe, since a sandbox may swap one in.
	ReadFile(name string, limit int64) ([]byte, error)
}

// A resolver follows links as the kernel would, and asks the host about each
// name once.
type resolver struct {
	fs      FS
	dirs    map[string]place    // the parents of what was resolved
	entries map[string]dirEntry // what was looked up singly
	targets map[string]string
	listed  map[string]map[string]fs.FileMode
	linked  map[string][]string
	texts   map[string]string
}

type dirEntry struct {
	mode   fs.FileMode
	exists bool
}

// A place is where a path leads.
type place struct {
	// path holds no link. Past a name that is missing, it goes on as written.
	path   string
	kind   fs.FileMode // the type bits
	exists bool
	// links are those that were followed, and aliases the path as it stood at
	// each of them.
	links   []Mount
	aliases []string
}

func (pl place) isDir() bool  { return pl.exists && pl.kind.IsDir() }
func (pl place) isFile() bool { return pl.exists && pl.kind.IsRegular() }

func newResolver(host FS) *resolver {
	return &resolver{fs: host, dirs: make(map[string]place, 96), entries: make(map[string]dirEntry, 96), targets: map[string]string{},
		listed: map[string]map[string]fs.FileMode{}, linked: map[string][]string{}, texts: map[string]string{}}
}

// resolve takes an absolute, clean path.
func (r *resolver) resolve(name string) place {
	if name == "/" || !path.IsAbs(name) {
		return place{path: name, kind: fs.ModeDir, exists: name == "/"}
	}
	slash, budget := strings.LastIndexByte(name, '/'), maxLinks
	parent, ok := r.dirs[name[:slash]]
	if !ok {
		parent = r.resolve(name[:max(slash, 1)])
		r.dirs[name[:slash]] = parent
	}
	if parent.links == nil {
		return r.step(parent, name, &budget)
	}
	return r.walk(parent, name[slash+1:], &budget)
}

func (r *resolver) walk(from place, relative string, budget *int) place {
	for part := range strings.SplitSeq(relative, "/") {
		if part == "" || part == "." {
			continue
		}
		from.aliases = slices.Clone(from.aliases)
		for i, alias := range from.aliases {
			from.aliases[i] = path.Join(alias, part)
		}
		if part == ".." {
			from.path = path.Dir(from.path)
		} else {
			from = r.step(from, path.Join(from.path, part), budget)
		}
	}
	return from
}

// step moves from a directory to next, one of its entries.
func (r *resolver) step(from place, next string, budget *int) place {
	to := from
	if to.path, to.exists = next, false; !from.isDir() {
		return to
	}
	if listing, ok := r.listed[from.path]; ok {
		to.kind, to.exists = listing[path.Base(next)]
	} else {
		entry := r.lstat(next)
		to.kind, to.exists = entry.mode.Type(), entry.exists
	}
	if !to.exists || to.kind != fs.ModeSymlink {
		return to
	}
	target, ok := r.targets[next]
	if !ok {
		target, _ = r.fs.Readlink(next) // a link that has gone leads nowhere
		r.targets[next] = target
	}
	if *budget--; target == "" || *budget < 0 {
		to.exists = false
		return to
	}
	start := place{path: from.path, kind: fs.ModeDir, exists: true}
	if path.IsAbs(target) {
		start.path = "/"
	}
	to = r.walk(start, target, budget)
	to.links = slices.Concat(from.links, []Mount{{Path: next, Kind: MountLink, Source: target}}, to.links)
	to.aliases = slices.Concat(from.aliases, []string{next}, to.aliases)
	return to
}

func (r *resolver) lstat(name string) dirEntry {
	entry, ok := r.entries[name]
	if !ok {
		if info, err := r.fs.Lstat(name); err == nil {
			entry = dirEntry{info.Mode(), true}
		}
		r.entries[name] = entry
	}
	return entry
}

// list reads a real directory. Its entries then need no look-up of their own,
// which also keeps planning off any stalled file system mounted there.
func (r *resolver) list(dir string) map[string]fs.FileMode {
	if listing, ok := r.listed[dir]; ok {
		return listing
	}
	entries, err := r.fs.ReadDir(dir)
	if err != nil {
		return nil
	}
	listing := make(map[string]fs.FileMode, len(entries))
	for _, entry := range entries {
		listing[entry.Name()] = entry.Type()
	}
	r.listed[dir] = listing
	return listing
}

func (r *resolver) names(dir string) []string { return slices.Sorted(maps.Keys(r.list(dir))) }

func (r *resolver) exists(name string) bool { return r.resolve(name).exists }

// isProgram reports whether a place holds a file that can be executed.
func (r *resolver) isProgram(pl place) bool {
	return pl.isFile() && r.lstat(pl.path).mode&0o111 != 0
}

// noFiles is a file system with nothing in it.
type noFiles struct{}

func (noFiles) Lstat(string) (fs.FileInfo, error)      { return nil, fs.ErrNotExist }
func (noFiles) Readlink(string) (string, error)        { return "", fs.ErrNotExist }
func (noFiles) ReadDir(string) ([]fs.DirEntry, error)  { return nil, fs.ErrNotExist }
func (noFiles) ReadFile(string, int64) ([]byte, error) { return nil, fs.ErrNotExist }
