//go:build linux

// Swapper opens one name again and again while a second thread swaps what the
// name means, between open/keys/note and shut/keys/note in the working
// directory. It prints how often it got each content or error, as JSON.
//
// With "plant" it instead renames tree to shut/keys while the second thread
// makes and removes tree/note, and counts the times that it sees shut/keys/note.
//
// Usage: swapper path|descriptor|proc|link|plant CALLS
package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The two directories' names each fill one word, so a swap is one store.
var sides = [2]string{"open", "shut"}

const rest = "/keys/note"

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: swapper path|descriptor|proc|link|plant CALLS")
	}
	calls := must(strconv.Atoi(os.Args[2]))
	runtime.GOMAXPROCS(2)
	var outcomes map[string]int
	if way := os.Args[1]; way == "plant" {
		outcomes = plant(calls)
	} else {
		outcomes = read(way, calls)
	}
	fmt.Printf("%s\n", must(json.Marshal(outcomes)))
}

func plant(calls int) map[string]int {
	var seen atomic.Int64
	look := func() {
		if unix.Stat("shut"+rest, new(unix.Stat_t)) == nil {
			seen.Add(1)
		}
	}
	// Any of these calls may lose its race with the other thread.
	go func() {
		for {
			_ = unix.Mknod("tree/note", unix.S_IFREG|0o644, 0)
			look()
			_ = unix.Unlink("tree/note")
			look()
		}
	}()
	outcomes := map[string]int{}
	for call := range calls {
		makeWay(call, calls)
		_ = unix.Mkdir("tree", 0o755)
		if err := unix.Rename("tree", "shut/keys"); err != nil {
			outcomes[err.Error()]++
		} else {
			outcomes["moved"]++
		}
		look()
		_ = os.RemoveAll("shut/keys")
	}
	outcomes["planted"] = int(seen.Load())
	return outcomes
}

func read(way string, calls int) map[string]int {
	dir, name, swap := prepare(way)
	go func() {
		for side := 0; ; side ^= 1 {
			if err := swap(side); err != nil {
				log.Fatal("swap: ", err)
			}
		}
	}()

	outcomes := map[string]int{}
	content := make([]byte, 64)
	for call := range calls {
		makeWay(call, calls)
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&name[0])), unix.O_RDONLY)
		if errno != 0 {
			outcomes[errno.Error()]++
			continue
		}
		outcomes[string(content[:must(unix.Read(int(fd), content))])]++
		unix.Close(int(fd))
	}
	return outcomes
}

// prepare returns openat's arguments, and the function that changes their meaning.
func prepare(way string) (dir int, name []byte, swap func(side int) error) {
	text := func(path string) []byte { return must(unix.ByteSliceFromString(path)) }
	var handles [2]int
	for i, side := range sides {
		handles[i] = must(unix.Open(side, unix.O_RDONLY|unix.O_DIRECTORY, 0))
	}
	shared := must(unix.Dup(handles[0]))
	swapHandle := func(side int) error { return unix.Dup3(handles[side], shared, 0) }

	switch way {
	case "path":
		words := [2]uint32{word(sides[0]), word(sides[1])}
		path := append(make([]byte, 0, 64), text(sides[0]+rest)...)
		return unix.AT_FDCWD, path, func(side int) error {
			atomic.StoreUint32((*uint32)(unsafe.Pointer(&path[0])), words[side])
			return nil
		}
	case "descriptor":
		return shared, text("." + rest), swapHandle
	case "proc":
		return unix.AT_FDCWD, text(fmt.Sprintf("/proc/self/fd/%d%s", shared, rest)), swapHandle
	case "link":
		return unix.AT_FDCWD, text("to-open" + rest), func(int) error {
			return unix.Renameat2(unix.AT_FDCWD, "to-open", unix.AT_FDCWD, "to-shut", unix.RENAME_EXCHANGE)
		}
	}
	log.Fatalf("no way called %q", way)
	return
}

// makeWay lets the other thread run now and then, where one processor is free.
func makeWay(call, calls int) {
	if call%(1+calls/20) == 0 {
		time.Sleep(time.Millisecond)
	}
}

func word(name string) uint32 { return binary.NativeEndian.Uint32([]byte(name)) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
