package guard

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-project/tenon/policy"
)

// BenchmarkSourceCode judges each Go file of the Go distribution, from memory.
func BenchmarkSourceCode(b *testing.B) {
	var files [][]byte
	var size int64
	err := filepath.WalkDir(filepath.Join(build.Default.GOROOT, "src"), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, ".go") {
			return err
		}
		content, err := os.ReadFile(name)
		files, size = append(files, content), size+int64(len(content))
		return err
	})
	if err != nil {
		b.Fatalf("%v\nhint: set GOROOT", err)
	}
	j := newJudge(b, policy.Guard{})
	b.SetBytes(size)
	for b.Loop() {
		for _, content := range files {
			j.Content("/w/a.go", content)
		}
	}
}
