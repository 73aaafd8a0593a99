// Package seatbelt compiles a plan to a profile for sandbox-exec on macOS, and
// reads that profile's refusals out of the unified log. It runs nothing, and so
// works on any system.
//
// A profile refuses whatever it does not allow, and of the rules that match an
// act the last one decides. No path or pattern is in its text: each is a
// parameter, so none can be read as code.
package seatbelt

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tenon-project/tenon/policy"
)

// Options holds what a back end adds to a plan.
type Options struct {
	// Mark, in letters and digits, tells this sandbox's processes and refusals
	// from all others.
	Mark string
	// Scratch is the sandbox's own directory. Its name starts with
	// [ScratchPrefix], and it holds what [Profile.Links] lists.
	Scratch string
	// Programs may be executed whatever the plan says, and Shares read.
	Programs, Shares []string
	// Hidden lists further files to deny.
	Hidden []string
	// ProxyPort is the gateway's, on loopback. Zero reaches nothing.
	ProxyPort uint16

	// FS is the host, as the sandbox's user sees it.
	FS policy.FS
	// Spell, if set, returns a path as its volume spells it. It must follow no link.
	Spell func(string) string
}

// ScratchPrefix starts the name of every sandbox's own directory. No plan can
// grant another's.
const ScratchPrefix = "/private/tmp/tenon."

// A Profile confines the commands of one sandbox. It is safe for concurrent use.
type Profile struct {
	// Home is the sandbox's $HOME: a directory of Scratch, unless the plan lets
	// it write the user's own.
	Home string
	// Links are to be made in Scratch, to stand for the plan's mounts.
	Links []Link
	// Own lists the caches and private files that Links lead to, which are to be
	// made too. Each Source is the target of its link.
	Own []policy.Mount
	// Unsearched says that the writable trees were too large to search in full
	// for the directories that must not be moved.
	Unsearched bool

	mark    string
	text    string
	params  []string // P0, P1, …
	reasons []string // by the number in a refusal's message
	matcher *policy.Matcher
}

// Compile makes the profile of a plan.
func Compile(plan policy.Plan, options Options) (*Profile, error) {
	const markBytes = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch {
	case options.Mark == "" || strings.Trim(options.Mark, markBytes) != "":
		return nil, fmt.Errorf("the mark %q is not made of letters and digits", options.Mark)
	case !strings.HasPrefix(options.Scratch, ScratchPrefix) || path.Dir(options.Scratch) != path.Dir(ScratchPrefix):
		return nil, fmt.Errorf("the sandbox's directory %q is not of the form %sNAME", options.Scratch, ScratchPrefix)
	case options.FS == nil:
		return nil, errors.New("a profile needs the host's file system")
	}
	c := &compiler{
		Profile: &Profile{mark: options.Mark, matcher: plan.Matcher()},
		plan:    &plan, options: options, numbers: map[string]int{},
	}
	c.layOut()
	c.system()
	c.network()
	c.files()
	c.text = c.out.String()

	const maxArguments = 200 << 10 // of the 256 KiB that exec takes on every release
	arguments := strings.Join(c.Args(""), " ")
	switch {
	case strings.Contains(arguments, "\x00"):
		return nil, errors.New("a path of the plan holds a NUL")
	case len(arguments) > maxArguments:
		return nil, fmt.Errorf("the profile takes %d KiB, and sandbox-exec can be given %d\nhint: use fewer patterns in deny and protect",
			len(arguments)>>10, maxArguments>>10)
	}
	return c.Profile, nil
}

// Args returns the arguments of sandbox-exec that precede a command. Terminal
// is the device of the command's pty, if it has one.
func (p *Profile) Args(terminal string) []string {
	if terminal == "" {
		terminal = "/dev/null"
	}
	args := []string{"-p", p.text, "-D", "TERMINAL=" + terminal}
	for i, value := range p.params {
		args = append(args, "-D", "P"+strconv.Itoa(i)+"="+value)
	}
	return args
}

// Services returns the names of two Mach services that do not exist. A process
// is in the sandbox with this mark if it may look up the first and not the second.
func Services(mark string) (allowed, refused string) {
	return "org.tenon-project." + mark + ".in", "org.tenon-project." + mark + ".out"
}

type compiler struct {
	*Profile
	plan    *policy.Plan
	options Options
	out     strings.Builder
	numbers map[string]int // of the parameters, by value
}

// filter returns a test whose operand is passed as a parameter.
func (c *compiler) filter(kind, value string) string {
	n, known := c.numbers[value]
	if !known {
		n, c.params = len(c.params), append(c.params, value)
		c.numbers[value] = n
	}
	return fmt.Sprintf(`(%s (param "P%d"))`, kind, n)
}

// allow and deny write nothing for no filters, as a bare rule would match all.
func (c *compiler) allow(operations string, filters ...string) {
	if len(filters) > 0 {
		fmt.Fprintf(&c.out, "(allow %s\n  %s)\n", operations, strings.Join(filters, "\n  "))
	}
}

func (c *compiler) deny(operations, reason string, filters ...string) {
	if len(filters) > 0 {
		fmt.Fprintf(&c.out, "(deny %s\n  %s\n  %s)\n", operations, strings.Join(filters, "\n  "), c.message(reason))
	}
}

// message makes the kernel end its report of a refusal with the reason's number.
func (c *compiler) message(reason string) string {
	n := slices.Index(c.reasons, reason)
	if n < 0 {
		n, c.reasons = len(c.reasons), append(c.reasons, reason)
	}
	return fmt.Sprintf(`(with message "%s%d")`, c.Tag(), n)
}

func combine(how string, filters ...string) string {
	if len(filters) == 1 {
		return filters[0]
	}
	return "(" + how + " " + strings.Join(filters, " ") + ")"
}

// unless matches what filter does and no exception does.
func unless(filter string, exceptions ...string) string {
	all := []string{filter}
	for _, exception := range exceptions {
		all = append(all, "(require-not "+exception+")")
	}
	return combine("require-all", all...)
}
