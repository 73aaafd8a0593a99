package policy

import (
	"os/exec"
	"testing"

	"github.com/tenon-project/tenon/internal/testenv"
)

func (w *world) git(dir string, args ...string) {
	w.t.Helper()
	cmd := exec.Command(testenv.Program(w.t, "git"), append([]string{"-c", "user.name=a", "-c", "user.email=a@b", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env = w.mkdir(dir), []string{"HOME=" + w.Home, "PATH=/usr/bin:/bin"}
	if output, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("git %v: %v\n%s", args, err, output)
	}
}

func (w *world) repository(dir string) {
	w.git(dir, "init")
	w.git(dir, "commit", "--allow-empty", "-m", "first")
}

func TestLinkedWorktree(t *testing.T) {
	w := newWorld(t)
	w.repository("~/main")
	w.repository("~/other")
	w.git("~/main", "worktree", "add", w.Workspace)
	w.git("~/other", "worktree", "add", w.path("~/other-tree"))
	plan := w.plan("")
	w.allows(plan, Write, "~/main/.git/objects/ab", "~/main/.git/worktrees/work/index")
	w.refuses(plan, Write, "@git", ".git", "~/main/.git/hooks/x", "~/main/.git/config", "~/main/.git/worktrees/work/commondir")
	w.refuses(plan, Delete, "@git", "~/main/.git/config")
	w.refuses(plan, Read, NotMounted, "~/main/file")

	w.write("forged/worktrees/x/gitdir", w.path(".git"))
	w.write("forged/worktrees/x/commondir", w.path("~/other/.git"))
	w.Command = []string{"git"}
	for _, target := range []string{"~/other/.git", "~/other/.git/worktrees/other-tree", "forged/worktrees/x", "~"} {
		w.write(".git", "gitdir: "+w.path(target)+"\n")
		w.refuses(w.plan(""), Read, NotMounted, "~/other/.git/HEAD")
	}
	wantNote(t, w.plan(""), "does not point back")
}

func TestSubmoduleAndSubdirectory(t *testing.T) {
	w := newWorld(t)
	w.repository("~/library")
	w.repository("~/main")
	w.git("~/main", "submodule", "add", w.path("~/library"), "lib")
	w.Workspace = w.path("~/main/lib")
	plan := w.plan("")
	w.allows(plan, Write, "~/main/.git/modules/lib/index")
	w.refuses(plan, Write, "@git", "~/main/.git/modules/lib/hooks/x", "~/main/.git/modules/lib/config")
	w.refuses(plan, Read, NotMounted, "~/main/.git/HEAD")

	w.git("~/main", "config", "core.hooksPath", "tools/hooks")
	w.Workspace, w.Command = w.mkdir("~/main/tools"), []string{"git"}
	plan = w.plan("")
	w.refuses(plan, Read, NotMounted, "~/main/.git/HEAD")
	w.refuses(plan, Write, "@git", "hooks/pre-commit")
	wantNote(t, plan, "--write "+w.path("~/main"))
}

func TestWhatGitsSettingsNameIsProtected(t *testing.T) {
	w := newWorld(t)
	w.repository(".")
	w.git(".", "config", "includeIf.onbranch:x.path", "../shared #1.ini")
	w.write("shared #1.ini", "[CORE] HooksPath = \".husky/_\"\r\n")
	w.write("~/.gitconfig", "[core]\nhooksPath = .githooks\n")
	w.mkdir(".husky/_")
	w.Write = []string{w.mkdir("~/bare.git")}
	w.git("~/bare.git", "init", "--bare")
	plan := w.plan("")
	w.refuses(plan, Write, "@git", "shared #1.ini", ".husky/pre-commit", ".githooks/pre-push", "~/bare.git/hooks/update", "~/bare.git/config")
	w.allows(plan, Write, ".husky/_/h", "~/bare.git/refs/heads/x")
	if mount := w.mount(plan, ".husky/_"); mount.Kind != MountCache {
		t.Errorf("husky's own directory is %+v", mount)
	}
}

func TestProtectingGitsFilesByNameKeepsGitWorking(t *testing.T) {
	w := newWorld(t)
	plan, err := w.parse("[agents.a.files]\nwrite = [\"@workspace\"]\nprotect = [\".git/hooks/**\", \".git/config\"]").Plan("a", w.Request)
	testenv.Must(w.t, err)
	for name, want := range map[string]Class{".git/hooks/x": Protected | Kept, ".git/hooks/x.sample": 0, ".git/config": Protected | Kept, ".git/config.tenon": Protected} {
		if got := plan.Matcher().At(w.path(name)).Class(); got != want {
			t.Errorf("%s: class %06b, want %06b", name, got, want)
		}
	}
}

func TestGitSettingsWithACredentialStayOutside(t *testing.T) {
	w := newWorld(t)
	w.write("~/.gitconfig", "[user]\nname = Zoë\n[url \"https://token@forge.test/\"]\ninsteadOf = https://forge.test/\n")
	plan := w.plan("")
	w.refuses(plan, Read, NotMounted, "~/.gitconfig")
	if plan.Env[0] != "GIT_AUTHOR_NAME=Zoë" {
		t.Errorf("the environment is %q", plan.Env)
	}
}
