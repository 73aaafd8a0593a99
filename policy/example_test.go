package policy_test

import (
	"fmt"
	"io/fs"
	"log"
	"path"
	"testing/fstest"

	"github.com/tenon-project/tenon/policy"
)

// A fakeHost is a [policy.FS] in memory.
type fakeHost struct{ files fstest.MapFS }

func (h fakeHost) Lstat(name string) (fs.FileInfo, error) { return h.files.Lstat(path.Join(".", name)) }
func (h fakeHost) Readlink(name string) (string, error) {
	return h.files.ReadLink(path.Join(".", name))
}
func (h fakeHost) ReadDir(name string) ([]fs.DirEntry, error) {
	return h.files.ReadDir(path.Join(".", name))
}
func (h fakeHost) ReadFile(name string, _ int64) ([]byte, error) {
	return h.files.ReadFile(path.Join(".", name))
}

// A policy can be tested with no sandbox, against a host that the test makes up.
func ExamplePolicy_Plan() {
	pol, err := policy.Parse([]byte(`
version = 1

[agents.build]
extends = "default"
files.protect = ["deploy"]
network.allow = ["*.example.com"]
`))
	if err != nil {
		log.Fatal(err)
	}
	plan, err := pol.Plan("build", policy.Request{
		Home: "/home/ada", Workspace: "/home/ada/app",
		FS: fakeHost{fstest.MapFS{"home/ada/app/main.go": {}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Judge(policy.Write, "/home/ada/app/main.go"))
	fmt.Println(plan.Judge(policy.Write, "/home/ada/app/deploy/run.sh"))
	fmt.Println(plan.Judge(policy.Read, "/home/ada/app/.env"))
	fmt.Println(plan.Network.Judge("api.example.com", 443).Allowed)
	// Output:
	// {true files.write @workspace}
	// {false files.protect deploy}
	// {false files.deny @secrets}
	// true
}
