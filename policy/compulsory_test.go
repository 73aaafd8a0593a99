package policy

import (
	"fmt"
	"strings"
	"testing"
)

func parseCompulsory(table string) (*Policy, error) {
	return Parse([]byte("version = 1\n[compulsory]\n" + table))
}

func TestCompulsoryProgramsMatchAnywhereOnTheHost(t *testing.T) {
	p, err := parseCompulsory("programs = [\"/opt//agent/\", \"**/claude/versions/*\"]\noutside = \"refuse\"")
	if err != nil {
		t.Fatal(err)
	}
	programs, refuse := p.Compulsory()
	if !refuse {
		t.Error("a start outside is not refused")
	}
	matcher := (&Plan{Tools: Tools{Deny: programs}}).Matcher()
	for name, want := range map[string]bool{
		"/opt/agent/bin/run": true, "/home/a/.local/share/claude/versions/2.1": true, "/opt/agents": false, "/usr/bin/claude": false,
	} {
		if got := matcher.At(name).Class()&ToolDenied != 0; got != want {
			t.Errorf("%s is compulsory: %v", name, got)
		}
	}
	if changes := fmt.Sprint(p.document.Compulsory.diff(compulsoryTable{})); !strings.Contains(changes, "only recorded") || !strings.Contains(changes, "unrecorded") {
		t.Errorf("dropping the table changes %s", changes)
	}
}

func TestCompulsoryMistakesAreNamed(t *testing.T) {
	for table, want := range map[string]string{
		`programs = ["claude"]`:    "must start with",
		`programs = ["~/bin/x"]`:   "must start with",
		`programs = ["/"]`:         "the host's own",
		`programs = ["**/*"]`:      "the host's own",
		`programs = ["/opt/[ab]"]`: "patterns use only",
		`outside = "deny"`:         "record or refuse",
	} {
		if _, err := parseCompulsory(table); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%s: got %v, want line 3 and %q", table, err, want)
		}
	}
}
