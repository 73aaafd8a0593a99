// Package tree applies the read guard to whole directories, and prints what it
// finds for people and for code-scanning services.
package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tenon-project/tenon/internal/guard"
)

// A Result is the outcome of a [Scan].
type Result struct {
	Scanned int
	Files   []File // those with findings, sorted by path
}

// A File is a verdict, under the path by which the scan reached it.
type File struct {
	Path string
	guard.Verdict
}

// A target is a file or directory, as it is shown and with links resolved.
type target struct{ shown, real string }

func (t target) child(name string) target {
	return target{filepath.Join(t.shown, name), filepath.Join(t.real, name)}
}

type scan struct {
	judge  *guard.Judge
	ignore bool
	files  chan target

	mu     sync.Mutex // guards result and errs
	result Result
	errs   []error
}

// Scan judges the named files and the regular files under the named directories,
// where it follows no link and, with ignore, passes over what git would. The
// result covers all that could be read, and the error names the rest.
func Scan(judge *guard.Judge, paths []string, ignore bool) (Result, error) {
	s := &scan{judge: judge, ignore: ignore, files: make(chan target, 256)}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for t := range s.files {
				s.fail(s.file(t))
			}
		})
	}
	for _, name := range paths {
		s.fail(s.start(name))
	}
	close(s.files)
	workers.Wait()
	slices.SortFunc(s.result.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	s.result.Files = slices.CompactFunc(s.result.Files, func(a, b File) bool { return a.Path == b.Path })
	return s.result, errors.Join(s.errs...)
}

func (s *scan) fail(err error) {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.errs = append(s.errs, err)
	}
}

func (s *scan) start(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: %w", name, guard.ErrNotRegular)
	}
	t := target{shown: filepath.Clean(name)}
	if t.real, err = filepath.Abs(name); err != nil {
		return err
	}
	if t.real, err = filepath.EvalSymlinks(t.real); err != nil {
		return err
	}
	if info.IsDir() {
		s.directory(t, inherited(t.real))
	} else {
		s.files <- t
	}
	return nil
}

func (s *scan) directory(dir target, rules ignoreRules) {
	entries, err := os.ReadDir(dir.real)
	s.fail(err)
	if s.ignore && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == ".git" || e.Name() == ".gitignore" }) {
		rules = rules.entering(dir.real)
	}
	for _, entry := range entries {
		t := dir.child(entry.Name())
		switch {
		case entry.Name() == ".git" || s.ignore && rules.ignore(t.real, entry.IsDir()):
		case entry.IsDir():
			s.directory(t, rules)
		case entry.Type().IsRegular():
			s.files <- t
		}
	}
}

func (s *scan) file(t target) error {
	file, size, err := guard.OpenListed(t.real)
	if err != nil {
		return err
	}
	defer file.Close()
	v, err := s.judge.Read(t.real, file, size)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Scanned++
	if !v.Clean() {
		s.result.Files = append(s.result.Files, File{t.shown, v})
	}
	return nil
}
