package hook

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxScript keeps the parser's recursion well inside Go's stack, whose
	// overflow cannot be recovered from.
	maxScript = 256 << 10
	// maxWork bounds the statements followed and the words expanded in a call.
	maxWork = 20000
	// maxShells bounds shells that are started by shells.
	maxShells = 8
)

// A reader follows a shell command, without running any of it, to learn which
// files it would show.
type reader struct {
	dir     string
	vars    map[string]string
	paths   []string
	remarks []string
	work    int
	shells  int
}

func newReader(dir string) *reader { return &reader{dir: dir, vars: make(map[string]string)} }

// resolve leaves ".." in place: after a link, only the kernel knows its meaning.
func (r *reader) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return r.dir + string(filepath.Separator) + name
}

func (r *reader) add(name string) {
	if name != "" && name != "-" {
		r.paths = append(r.paths, r.resolve(name))
	}
}

func (r *reader) giveUp() {
	const remark = "the command is too long to follow to its end"
	if !slices.Contains(r.remarks, remark) {
		r.remarks = append(r.remarks, remark)
	}
}

func (r *reader) tired() bool {
	if r.work++; r.work > maxWork {
		r.giveUp()
	}
	return r.work > maxWork
}

// script follows each statement up to the first syntax error, as a shell does.
func (r *reader) script(source string) {
	if len(source) > maxScript || r.shells == maxShells {
		r.giveUp()
		return
	}
	r.shells++
	defer func() { r.shells-- }()
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(source)) {
		if err != nil {
			r.remarks = append(r.remarks, "the command could not be parsed to its end")
			return
		}
		r.walk(statement)
	}
}

// subshell undoes the changes of directory and variables that f makes.
func (r *reader) subshell(f func()) {
	dir, vars := r.dir, maps.Clone(r.vars)
	f()
	r.dir, r.vars = dir, vars
}

func (r *reader) statements(list []*syntax.Stmt) {
	for _, statement := range list {
		r.walk(statement)
	}
}

func (r *reader) walk(root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			return !r.tired() && r.statement(node)
		case *syntax.Subshell:
			r.subshell(func() { r.statements(node.Stmts) })
		case *syntax.CmdSubst:
			r.subshell(func() { r.statements(node.Stmts) })
		case *syntax.ProcSubst:
			r.subshell(func() { r.statements(node.Stmts) })
		case *syntax.BinaryCmd:
			if node.Op != syntax.Pipe && node.Op != syntax.PipeAll {
				return true
			}
			r.subshell(func() { r.walk(node.X) })
			r.subshell(func() { r.walk(node.Y) })
		case *syntax.ForClause:
			loop, ok := node.Loop.(*syntax.WordIter)
			if !ok {
				return true
			}
			r.walk(loop)
			for _, item := range r.fields(loop.Items...) {
				r.vars[loop.Name.Value] = item
				r.statements(node.Do)
			}
		case *syntax.DeclClause:
			r.assign(node.Args)
			return true
		default:
			return true
		}
		return false
	})
}

// statement reports whether the statement's parts remain to be walked.
func (r *reader) statement(s *syntax.Stmt) bool {
	var in stdin
	for _, redirect := range s.Redirs {
		switch {
		case redirect.Op == syntax.RdrIn || redirect.Op == syntax.RdrInOut:
			in.files = append(in.files, r.fields(redirect.Word)...)
		case redirect.Op == syntax.WordHdoc:
			in.text, _ = expand.Literal(r.config(), redirect.Word)
		case redirect.Hdoc != nil:
			in.text, _ = expand.Document(r.config(), redirect.Hdoc)
		}
	}
	call, simple := s.Cmd.(*syntax.CallExpr)
	if !simple { // a loop or a group that is fed a file, or $(<file)
		for _, name := range in.files {
			r.add(name)
		}
		return true
	}
	r.walk(call) // for the commands that are substituted into it
	for _, redirect := range s.Redirs {
		r.walk(redirect)
	}
	if len(call.Args) == 0 {
		r.assign(call.Assigns)
	} else {
		r.call(r.fields(call.Args...), &in)
	}
	return false
}

func (r *reader) assign(assignments []*syntax.Assign) {
	for _, a := range assignments {
		if a.Name != nil && a.Value != nil {
			if value, err := expand.Literal(r.config(), a.Value); err == nil && len(value) <= maxScript {
				r.vars[a.Name.Value] = value
			}
		}
	}
}

func (r *reader) config() *expand.Config {
	return &expand.Config{
		Env: expand.FuncEnviron(func(name string) string {
			if value, ok := r.vars[name]; ok {
				return value
			}
			if name == "PWD" {
				return r.dir
			}
			return os.Getenv(name)
		}),
		CmdSubst: func(w io.Writer, subst *syntax.CmdSubst) error {
			output := "\x01" // unknown, and no part of a file's name
			if len(subst.Stmts) == 1 {
				if call, ok := subst.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) == 1 && call.Args[0].Lit() == "pwd" {
					output = r.dir
				}
			}
			_, err := io.WriteString(w, output)
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "-", nil },
		ReadDir2:  os.ReadDir,
		GlobStar:  true,
	}
}

// fields expands words. One that cannot be expanded keeps its place, empty.
func (r *reader) fields(words ...*syntax.Word) []string {
	var fields []string
	config := r.config()
	for _, word := range words {
		for field, err := range expand.FieldsSeq(config, word) {
			if r.tired() {
				return fields
			}
			fields = append(fields, field)
			if err != nil {
				break
			}
		}
	}
	return fields
}

// glob adds the files that a tool's own pattern names.
func (r *reader) glob(pattern string) {
	for _, name := range r.fields(&syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: pattern}}}) {
		r.add(name)
	}
}
