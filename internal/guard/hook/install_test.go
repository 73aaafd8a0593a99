package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
)

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestInstallKeepsTheRestAndCanBeUndone(t *testing.T) {
	const settings = `{
    // mine
    "model": "é",
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "my guard"}]}
        ]
    }
}
`
	for _, original := range []string{settings, "\uFEFF" + strings.ReplaceAll(settings, "\n", "\r\n"), `{"n":12345678901234567890}`} {
		name := filepath.Join(t.TempDir(), "settings.json")
		write(t, name+".real", original)
		if err := os.Symlink(name+".real", name); err != nil {
			t.Fatal(err)
		}
		for i, program := range []string{"/old/tenon", "/usr/my tools/tenon", "/usr/my tools/tenon"} {
			if changed, err := Install(Claude, name, program); err != nil || changed != (i < 2) {
				t.Fatalf("install %d: %t, %v", i, changed, err)
			}
		}
		installed := read(t, name+".real")
		_, err := hujson.Parse([]byte(strings.TrimPrefix(installed, "\uFEFF")))
		if err != nil || strings.Count(installed, `"'/usr/my tools/tenon' guard --agent claude"`) != 3 || strings.Contains(installed, "/old") {
			t.Errorf("%v:\n%s", err, installed)
		}
		if _, err := Uninstall(name); err != nil || read(t, name) != original {
			t.Errorf("undone: %v:\n%s", err, read(t, name))
		}
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file became %v, %v", info, err)
		}
	}
}

func TestInstallWritesEachAgentsForm(t *testing.T) {
	for agent, want := range map[Agent][2]string{
		Claude:  {".claude/settings.json", `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"tenon guard --agent claude"}]}]`},
		Codex:   {".codex/hooks.json", `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"tenon guard --agent codex"}]}]`},
		Gemini:  {".gemini/settings.json", `{"hooks":{"BeforeTool":[{"hooks":[{"type":"command","command":"tenon guard --agent gemini || true"}]}]`},
		Copilot: {".github/hooks/tenon.json", `{"version":1,"hooks":{"preToolUse":[{"type":"command","bash":"tenon guard --agent copilot || true"}]`},
		Cursor:  {".cursor/hooks.json", `{"version":1,"hooks":{"preToolUse":[{"command":"tenon guard --agent cursor"}]`},
	} {
		project := t.TempDir()
		name, _ := SettingsFile(agent, project)
		if _, err := Install(agent, name, "tenon"); err != nil {
			t.Fatal(err)
		}
		if got, _ := hujson.Minimize([]byte(read(t, filepath.Join(project, want[0])))); !strings.HasPrefix(string(got), want[1]) {
			t.Errorf("%s: %s", agent, got)
		}
		if _, err := Uninstall(name); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(name); err == nil {
			t.Errorf("%s is left behind", name)
		}
	}
}

func TestInstallLeavesBrokenSettingsAlone(t *testing.T) {
	for _, broken := range []string{`{"a":`, `[]`, `{"hooks":[]}`, `{"hooks":{"PostToolUse":1}}`} {
		name := filepath.Join(t.TempDir(), "settings.json")
		write(t, name, broken)
		if _, err := Install(Claude, name, "tenon"); err == nil || read(t, name) != broken {
			t.Errorf("%s: %v, and the file holds %s", broken, err, read(t, name))
		}
	}
}

func FuzzSettingsFile(f *testing.F) {
	f.Add([]byte("\uFEFF{\r\n\t// mine\r\n\t\"hooks\": {\"PreToolUse\": [{\"hooks\": [{\"command\": \"tenon guard\"}, 1,]}, /* x */], },\r\n}"))
	f.Add([]byte(`{"model": "a", "hooks": {"Stop": [] // b` + "\n}}"))
	events, hook, err := registration(Claude, "/usr/bin/tenon")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		doc, err := parseDocument(content)
		if err != nil || doc.register(events, hook) != nil {
			return
		}
		installed := string(doc.bytes())
		if doc, err = parseDocument([]byte(installed)); err != nil {
			t.Fatalf("installing leaves %q: %v", installed, err)
		}
		if err := doc.register(events, hook); err != nil || string(doc.bytes()) != installed {
			t.Fatalf("installing again makes %q into %q: %v", installed, doc.bytes(), err)
		}
		doc.unregister()
		if _, err := parseDocument(doc.bytes()); err != nil {
			t.Fatalf("uninstalling makes %q into %q: %v", installed, doc.bytes(), err)
		}
	})
}
