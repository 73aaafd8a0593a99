package hook

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// stdin is what a command's redirections feed it.
type stdin struct {
	files []string
	text  string
}

// call notes what one simple command reads.
func (r *reader) call(args []string, in *stdin) {
	if len(args) == 0 {
		return
	}
	in = cmp.Or(in, &stdin{})
	program, args := path.Base(args[0]), args[1:]
	switch program {
	case "cd", "pushd":
		r.changeDirectory(parseArguments(args, "", "").operands)
	case "popd":
		r.changeDirectory([]string{"-"})
	case "eval":
		r.script(strings.Join(args, " "))
	case "sh", "bash", "zsh", "dash", "ksh":
		r.subshell(func() { r.shell(args, in) })
	case "env", "sudo", "command", "builtin", "exec", "nice", "nohup", "time", "timeout", "stdbuf", "busybox":
		// What comes before the wrapped program is options, with their values.
		if i := slices.IndexFunc(args, isFollowed); i >= 0 && (program != "command" || !strings.EqualFold(args[0], "-v")) {
			r.call(args[i:], in)
		}
	default:
		if files, shows := shownFiles(program, args); shows {
			for _, name := range append(files, in.files...) {
				r.add(name)
			}
		}
	}
}

func isFollowed(arg string) bool {
	program := path.Base(arg)
	_, shows := shownFiles(program, nil)
	return shows || slices.Contains([]string{"cd", "sh", "bash", "zsh", "dash", "ksh"}, program)
}

func (r *reader) changeDirectory(operands []string) {
	target := expandHome("~/")
	if len(operands) > 0 {
		target = operands[0]
	}
	if target == "-" {
		target = cmp.Or(r.vars["OLDPWD"], ".")
	}
	target = path.Clean(r.resolve(target)) // as cd does, before it looks at links
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		r.dir, r.vars["OLDPWD"] = target, r.dir
	}
}

func (r *reader) shell(args []string, in *stdin) {
	parsed := parseArguments(args, "oO", "")
	switch {
	case len(parsed.operands) == 0:
		r.script(in.text)
	case parsed.has("c"):
		for i, arg := range parsed.operands[1:] {
			r.vars[strconv.Itoa(i)] = arg
		}
		r.script(parsed.operands[0])
	}
}

// shownFiles returns the arguments of a program that may be files which it
// prints, and whether it is such a program.
func shownFiles(program string, args []string) (files []string, shows bool) {
	var parsed arguments
	switch program {
	case "cat", "less", "more", "nl", "bat", "batcat":
		return parseArguments(args, "", "").operands, true
	case "head", "tail":
		return parseArguments(args, "nc", "lines bytes").operands, true
	case "sed", "gsed":
		parsed = parseArguments(args, "efl", "expression file")
		if parsed.has("i", "in-place") {
			return nil, false
		}
	case "awk", "gawk", "mawk":
		parsed = parseArguments(args, "efFvi", "file source assign field-separator include")
		if slices.Contains(parsed.options["i"], "inplace") {
			return nil, false
		}
	case "grep", "egrep", "fgrep":
		parsed = parseArguments(args, "efmABCdD", "regexp file max-count after-context before-context context include exclude exclude-dir")
	case "rg":
		parsed = parseArguments(args, "efmABCdEgjMrtT",
			"regexp file max-count after-context before-context context glob iglob type type-not replace max-depth color sort encoding")
		if parsed.has("files") {
			return nil, false
		}
	default:
		return nil, false
	}
	// These take a pattern or a program first, unless an option gave one.
	if len(parsed.operands) > 0 && !parsed.has("e", "f", "expression", "regexp", "source", "file") {
		parsed.operands = parsed.operands[1:]
	}
	return slices.Concat(parsed.operands, parsed.options["f"], parsed.options["file"]), true
}

type arguments struct {
	options  map[string][]string
	operands []string
}

func (a arguments) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return a.options[name] != nil })
}

// parseArguments splits arguments as getopt_long does, given the short and the
// long options that take a value. Any other option is taken to have none.
func parseArguments(args []string, short, long string) arguments {
	parsed := arguments{options: make(map[string][]string)}
	for i := 0; i < len(args); i++ {
		set := func(name, value string, wantsNext bool) {
			if wantsNext && i+1 < len(args) {
				i++
				value = args[i]
			}
			parsed.options[name] = append(parsed.options[name], value)
		}
		switch arg := args[i]; {
		case arg == "--":
			parsed.operands = append(parsed.operands, args[i+1:]...)
			return parsed
		case strings.HasPrefix(arg, "--"):
			name, value, joined := strings.Cut(arg[2:], "=")
			set(name, value, !joined && slices.Contains(strings.Fields(long), name))
		case len(arg) > 1 && arg[0] == '-':
			for j := 1; j < len(arg); j++ {
				if strings.IndexByte(short, arg[j]) >= 0 {
					set(arg[j:j+1], arg[j+1:], j+1 == len(arg))
					break
				}
				set(arg[j:j+1], "", false)
			}
		default:
			parsed.operands = append(parsed.operands, arg)
		}
	}
	return parsed
}
