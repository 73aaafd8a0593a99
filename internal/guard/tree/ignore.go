package tree

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenon-project/tenon/internal/guard"
)

const maxIgnoreFile = 1 << 20

// An ignoreRule is one line of a .gitignore file. Asking git instead would run
// whatever the scanned repository's configuration names.
type ignoreRule struct {
	base    string   // the directory of its file, with a closing separator
	parts   []string // "**", or patterns for path.Match
	negated bool
	dirOnly bool
}

// ignoreRules are in rising order of precedence.
type ignoreRules []ignoreRule

// inherited returns the rules that reach dir from the directories above it in
// its repository.
func inherited(dir string) ignoreRules {
	root, ok := guard.RepositoryRoot(dir)
	if !ok || root == dir {
		return nil
	}
	parent := filepath.Dir(dir)
	return inherited(parent).entering(parent)
}

// entering returns the rules that hold inside dir.
func (rules ignoreRules) entering(dir string) ignoreRules {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		rules = ignoreRules(nil).with(dir, filepath.Join(".git", "info", "exclude"))
	}
	return rules.with(dir, ".gitignore")
}

// with adds a file's rules. One that cannot be read hides nothing.
func (rules ignoreRules) with(dir, name string) ignoreRules {
	file, _, err := guard.Open(filepath.Join(dir, name))
	if err != nil {
		return rules
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxIgnoreFile))
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		if rule, ok := parseIgnoreRule(strings.TrimRight(line, "\r\n")); ok {
			rule.base = strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator)
			rules = append(rules, rule)
		}
	}
	return rules
}

func parseIgnoreRule(line string) (rule ignoreRule, ok bool) {
	for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
		line = line[:len(line)-1]
	}
	if line == "" || line[0] == '#' {
		return rule, false
	}
	line, rule.negated = strings.CutPrefix(line, "!")
	line, rule.dirOnly = strings.CutSuffix(line, "/")
	if !strings.Contains(line, "/") {
		line = "**/" + line
	}
	if strings.HasSuffix(line, "/**") {
		line += "/*" // what is inside, not the directory itself
	}
	rule.parts = strings.Split(strings.ReplaceAll(strings.TrimPrefix(line, "/"), "[!", "[^"), "/")
	return rule, true
}

func (rules ignoreRules) ignore(name string, isDir bool) bool {
	var base string
	var parts []string
	for _, rule := range slices.Backward(rules) {
		if rule.base != base {
			base, parts = rule.base, strings.Split(name[len(rule.base):], string(filepath.Separator))
		}
		if (isDir || !rule.dirOnly) && matchParts(rule.parts, parts) {
			return !rule.negated
		}
	}
	return false
}

// matchParts goes back only to the latest "**", so no pattern takes long.
func matchParts(pattern, parts []string) bool {
	p, n, star, resume := 0, 0, -1, 0
	for n < len(parts) {
		if p < len(pattern) && pattern[p] == "**" {
			star, resume, p = p, n, p+1
		} else if p < len(pattern) && matchName(pattern[p], parts[n]) {
			p, n = p+1, n+1
		} else if star >= 0 {
			resume++
			p, n = star+1, resume
		} else {
			return false
		}
	}
	return p == len(pattern)
}

func matchName(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // as in git, a broken pattern matches nothing
	return matched
}
