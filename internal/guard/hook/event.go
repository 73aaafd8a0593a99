package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An Agent names one agent's hook protocol.
type Agent string

// The agents.
const (
	Claude  Agent = "claude"
	Copilot Agent = "copilot"
	Codex   Agent = "codex"
	Gemini  Agent = "gemini"
	Cursor  Agent = "cursor"
)

// ParseAgent returns the agent of that name.
func ParseAgent(name string) (Agent, error) {
	agent := Agent(strings.ToLower(name))
	if !slices.Contains([]Agent{Claude, Copilot, Codex, Gemini, Cursor}, agent) {
		return "", fmt.Errorf("unknown agent %q\nhint: the agents are claude, copilot, codex, gemini and cursor", name)
	}
	return agent, nil
}

// An object is a JSON object whose members are decoded when asked for, so that
// one of an unexpected type costs only itself.
type object map[string]json.RawMessage

// text returns the first of the named members that is a non-empty string.
func (o object) text(names ...string) string {
	for _, name := range names {
		var s string
		if raw := o[name]; raw != nil && json.Unmarshal(raw, &s) == nil && s != "" {
			return s
		}
	}
	return ""
}

// list returns a member that is a list of strings.
func (o object) list(name string) []string {
	var list []string
	if raw := o[name]; raw == nil || json.Unmarshal(raw, &list) != nil {
		return nil
	}
	return list
}

// first returns the first of the named members that is there.
func (o object) first(names ...string) json.RawMessage {
	for _, name := range names {
		if raw := o[name]; raw != nil {
			return raw
		}
	}
	return nil
}

// unwrap returns the JSON object or list that a string holds, or else raw.
func unwrap(raw json.RawMessage) json.RawMessage {
	var inner string
	if bytes.HasPrefix(raw, []byte(`"`)) && json.Unmarshal(raw, &inner) == nil &&
		strings.IndexAny(strings.TrimSpace(inner), "{[") == 0 && json.Valid([]byte(inner)) {
		return json.RawMessage(inner)
	}
	return raw
}

// An event is one tool call. Every agent's spelling is read for every agent,
// since Copilot and Cursor also run the hooks that are set up for Claude Code.
type event struct {
	name   string
	tool   string
	dir    string
	input  object
	result json.RawMessage // nil before the tool has run
}

func parseEvent(data []byte, agent Agent) (*event, error) {
	var top object
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &top); err != nil {
		return nil, fmt.Errorf("the event is not a JSON object: %w", err)
	}
	e := &event{
		name:   top.text("hook_event_name"),
		tool:   top.text("tool_name", "toolName"),
		dir:    top.text("cwd"),
		result: top.first("tool_response", "toolResult", "tool_result", "tool_output", "error"),
	}
	if agent == Cursor {
		e.result = unwrap(e.result)
	}
	switch e.name {
	case "beforeReadFile":
		e.tool, e.input = "Read", top
	case "beforeShellExecution":
		e.tool, e.input = "Shell", top
	default:
		// A tool whose input is no object names no file.
		_ = json.Unmarshal(unwrap(top.first("tool_input", "toolArgs")), &e.input)
	}
	if roots := top.list("workspace_roots"); e.dir == "" && len(roots) > 0 {
		e.dir = roots[0]
	}
	if !filepath.IsAbs(e.dir) {
		here, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		e.dir = filepath.Join(here, e.dir)
	}
	return e, nil
}

func (e *event) isShell() bool {
	switch strings.ToLower(e.tool) {
	case "bash", "shell", "run_shell_command", "local_shell", "shell_command", "exec_command":
		return true
	}
	return false
}

// isRead covers the agents' own tools, and MCP tools that are named like them.
func (e *event) isRead() bool {
	words := strings.FieldsFunc(strings.ToLower(e.tool), func(r rune) bool { return r == '_' || r == '-' || r == ':' })
	return e.tool == "search_file_content" || slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"read", "readfile", "notebookread", "view", "grep", "rg"}, word)
	})
}

// isEdit covers the tools whose result only echoes what the agent wrote.
func (e *event) isEdit() bool {
	return slices.Contains([]string{"Write", "Edit", "MultiEdit", "NotebookEdit", "apply_patch"}, e.tool)
}

// reads returns the paths that the call would read, which may not exist, and
// remarks on what could not be followed.
func (e *event) reads() (paths, remarks []string) {
	r := newReader(e.dir)
	switch {
	case e.isShell():
		r.dir = r.resolve(cmp.Or(e.input.text("working_directory", "dir_path", "workdir", "directory"), "."))
		if args := e.input.list("command"); args != nil {
			r.call(args, nil)
		} else {
			r.script(e.input.text("command", "cmd"))
		}
	case e.isRead():
		for _, name := range []string{"file_path", "path", "absolute_path", "notebook_path"} {
			r.add(expandHome(e.input.text(name)))
		}
		for _, pattern := range append(e.input.list("include"), e.input.list("paths")...) {
			r.glob(pattern)
		}
		var attachments []object
		if raw := e.input["attachments"]; raw != nil && json.Unmarshal(raw, &attachments) == nil {
			for _, attachment := range attachments {
				r.add(attachment.text("file_path", "filePath"))
			}
		}
	}
	return r.paths, r.remarks
}

func expandHome(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return name
}
