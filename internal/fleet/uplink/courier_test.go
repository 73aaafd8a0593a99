//go:build linux || darwin

package uplink

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-project/tenon/internal/fleet"
)

func TestFramesSurviveTheirPipe(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var pipe bytes.Buffer
	var sent [][]byte
	for i := range 100 {
		payload := make([]byte, random.IntN(1<<(i%16)))
		_, _ = source.Read(payload)
		if err := writeFrame(&pipe, byte(i), payload); err != nil {
			t.Fatal(err)
		}
		sent = append(sent, payload)
	}
	for i, want := range sent {
		if kind, got, err := readFrame(&pipe); err != nil || kind != byte(i) || !bytes.Equal(got, want) {
			t.Fatalf("frame %d came as %d, with %d bytes of %d: %v", i, kind, len(got), len(want), err)
		}
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add([]byte("R\x00\x00\x00\x02hi"))
	f.Add([]byte("R\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		kind, payload, err := readFrame(bytes.NewReader(stream))
		var again bytes.Buffer
		if len(payload) > maxFrame || err == nil && (writeFrame(&again, kind, payload) != nil || !bytes.HasPrefix(stream, again.Bytes())) {
			t.Errorf("read %d bytes that were not sent", len(payload))
		}
	})
}

func TestACourierThatDiesIsStartedAgain(t *testing.T) {
	program := filepath.Join(t.TempDir(), "courier")
	// The first run ends at once. The second says that it has published.
	script := "#!/bin/sh\nmkdir \"$0.ran\" 2>/dev/null && exit\nprintf 'D\\000\\000\\000\\000'\nexec cat 3>&1 >/dev/null\n"
	if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	courier := &Courier{Program: program, Inbox: fleet.NewInbox()}
	defer courier.Close()
	if courier.Publish(t.Context(), []byte("x")) == nil {
		t.Error("a dead courier delivered")
	}
	if err := courier.Publish(t.Context(), []byte("x")); err != nil {
		t.Error(err)
	}
}

func TestACredentialThatOthersCanReadIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fleet.cred")
	if err := os.WriteFile(file, nil, 0o600); err != nil || os.Chmod(file, 0o644) != nil {
		t.Fatal(err)
	}
	if _, err := readCredential(file); err == nil || !strings.Contains(err.Error(), "chmod 600") {
		t.Errorf("got %v", err)
	}
}
