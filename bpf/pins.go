//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// pinFormat begins each pin's name. It covers the layout of records, of strays
// and of the maps that a later run reads.
const pinFormat = "v1-"

// Pins is a BPF file system that is mounted nowhere. What is pinned in it stays
// in the kernel for as long as any process has a copy of its descriptor, so
// nothing is ever left to clean up. A nil Pins pins nothing.
type Pins struct{ root int }

// NewPins makes an empty file system.
func NewPins() (_ *Pins, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("make a BPF file system: %w", err)
		}
	}()
	builder, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(builder)
	if err := errors.Join(unix.FsconfigSetString(builder, "mode", "0700"), unix.FsconfigCreate(builder)); err != nil {
		return nil, err
	}
	mount, err := unix.Fsmount(builder, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Pins{mount}, nil
}

// PinsAt takes over the descriptor of an earlier run's pins.
func PinsAt(fd int) *Pins { return &Pins{fd} }

// FD returns the descriptor, which stays the Pins'.
func (p *Pins) FD() int { return p.root }

// Close closes the descriptor.
func (p *Pins) Close() error { return unix.Close(p.root) }

func (p *Pins) path(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(p.root) + "/" + pinFormat + name
}

func (p *Pins) pin(name string, object interface{ Pin(string) error }) error {
	if p == nil {
		return nil
	}
	if err := object.Pin(p.path(name)); err != nil {
		return fmt.Errorf("pin %s: %w", name, err)
	}
	return nil
}

// Pinned pins the links, and the maps that a later run reads, in pins. With
// them the programs go on working when this process has gone.
func Pinned(pins *Pins) Option { return func(o *options) { o.pins = pins } }
