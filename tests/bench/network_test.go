//go:build bench && linux

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// fetching goes by curl's own clock, which leaves out the sandbox's start.
func (b *bench) fetching(name string, command func(curl ...string) *exec.Cmd, args ...string) contender {
	curl := slices.Concat([]string{"curl", "-fsS", "-o", "/dev/null", "-w", "%{time_total}s"}, args)
	return contender{name, func() time.Duration {
		took, err := time.ParseDuration(strings.TrimSpace(b.embedded.Do(command(curl...)).OK()))
		if err != nil {
			b.t.Fatal(err)
		}
		return took
	}}
}

func TestMeasureStream(t *testing.T) {
	const mebibytes = 1024
	block := make([]byte, 1<<20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(mebibytes*len(block)))
		for range mebibytes {
			_, _ = w.Write(block) // curl fails on a short body
		}
	}))
	defer server.Close()

	b := newBench(t)
	contenders := []contender{b.fetching("direct", b.embedded.Command, server.URL)}
	for _, w := range b.worlds() {
		w.Policy(fmt.Sprintf("[agents.test]\nextends = 'default'\nnetwork = { allow = ['svc.test'], pin = { 'svc.test' = %q } }", server.Listener.Addr()))
		contenders = append(contenders, b.fetching("tenon, "+string(w.Mode), func(curl ...string) *exec.Cmd { return w.Confined(nil, curl...) }, "http://svc.test"))
	}
	if b.installed("sandbox-runtime", "srt") {
		srt := b.sandboxRuntime(`"127.0.0.1"`)
		contenders = append(contenders, b.fetching("sandbox-runtime", func(curl ...string) *exec.Cmd {
			return b.embedded.Command(slices.Concat(srt, curl)...)
		}, "--proxytunnel", "--noproxy", "none.test", server.URL))
	}
	compare("1 GiB over one TCP stream", 7, settle, contenders)
}
