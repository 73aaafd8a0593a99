package seatbelt

import (
	"path"
	"slices"
	"strings"

	"github.com/tenon-project/tenon/policy"
)

// Seatbelt judges the move of a directory by its two names alone, and not by
// what it holds. So the directories that lead to a guarded file are fixed.

// parentsOf returns rules for the directories that a rule names on the way to
// its files. None may be made either: mkdir cannot be told from the arrival of
// a directory that was filled elsewhere.
func parentsOf(rule policy.PathRule, writable func(dir string) bool) (parents []policy.PathRule) {
	dir := rule.Base
	if rule.Glob == "" {
		dir = path.Dir(dir)
	}
	for ; len(dir) > 1 && writable(dir); dir = path.Dir(dir) {
		parents = append(parents, policy.PathRule{Base: dir, Exact: true})
	}
	for glob := path.Dir(rule.Glob); strings.ReplaceAll(glob+"/", "**/", "") != "" && glob != "."; glob = path.Dir(glob) {
		parent := policy.PathRule{Base: rule.Base, Glob: glob, Except: rule.Except, Exact: true}
		if rule.Git {
			parent.Except = nil
		}
		if rule.Git && path.Base(glob) == "**" { // where git makes directories as it works in a submodule
			parent.Except = []string{glob + "/objects", glob + "/refs", glob + "/logs"}
		}
		parents = append(parents, parent)
	}
	return parents
}

// The bounds on the search for guarded files.
const (
	maxSearched = 100_000
	maxFixed    = 400
)

// fixDirectories holds each writable mount in place, with the way to every
// mount inside one and to every guarded file that exists now.
func (c *compiler) fixDirectories() {
	var fixed []string
	fix := func(name string) {
		for ; len(name) > 1 && c.writable(name) && !slices.Contains(fixed, name); name = path.Dir(name) {
			fixed = append(fixed, name)
		}
	}
	type place struct {
		dir   string
		state policy.State
	}
	var queue []place
	for _, m := range c.plan.Mounts {
		if m.Kind == policy.MountWrite {
			queue = append(queue, place{m.Path, c.matcher.At(m.Path)})
		}
		if m.Kind != policy.MountLink {
			fix(m.Path)
		}
	}
	for _, name := range c.options.Hidden {
		fix(path.Dir(name))
	}
	// Breadth first, since secrets lie near the top.
	for searched := 0; len(queue) > 0; queue = queue[1:] {
		if searched > maxSearched || len(fixed) > maxFixed {
			c.Unsearched = true
			break
		}
		at := queue[0]
		entries, _ := c.options.FS.ReadDir(at.dir) // a file, or one that the sandbox cannot list either
		searched += len(entries)
		for _, entry := range entries {
			name := entry.Name()
			switch state := at.state.Child(name); {
			case state.Class()&(policy.Denied|policy.Protected) != 0:
				fix(at.dir)
			case entry.IsDir() && name != "node_modules":
				queue = append(queue, place{path.Join(at.dir, name), state})
			}
		}
	}
	slices.Sort(fixed)
	filters := make([]string, len(fixed))
	for i, name := range fixed {
		filters[i] = c.filter("literal", c.spell(name))
	}
	c.deny(moving, ruleFixed, filters...)
}
