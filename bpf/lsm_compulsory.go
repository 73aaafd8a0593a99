//go:build linux && (amd64 || arm64)

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/audit"
	"github.com/tenon-project/tenon/bpf/internal/ruletable"
	"github.com/tenon-project/tenon/policy"
)

// compulsoryRule is the rule of the events that [LSM.Compel] emits.
const compulsoryRule = "compulsory.programs"

// strayHeader is the size of a stray's pid and uid, which its path follows.
const strayHeader = 8

type compulsion struct {
	attached link.Link
	strays   *ringbuf.Reader
	ring     *ebpf.Map
	lost     *ebpf.Variable
	verdict  audit.Verdict
	drained  chan struct{}
}

// Compel watches every task on the host that is in no sandbox of l, and emits
// an event with the user's id when one executes a file that programs match.
// With refuse, the exec fails with EACCES. A copy under another name is not
// noticed. Emit is called from one goroutine, and not after Close returns.
func (l *LSM) Compel(programs []policy.PathRule, refuse bool, emit func(uid uint32, event audit.Event)) (io.Closer, error) {
	table, err := ruletable.Compile(&policy.Plan{Tools: policy.Tools{Deny: programs}})
	if err != nil {
		return nil, err
	}
	spec := l.spec.Copy()
	if err := spec.Variables["compulsory_refuses"].Set(refuse); err != nil {
		return nil, err
	}
	bank := make([]byte, spec.Maps["banks"].ValueSize)
	copy(bank, table)
	spec.Maps["banks"].MaxEntries = 1
	spec.Maps["banks"].Contents = []ebpf.MapKV{{Key: uint32(0), Value: bank}}
	var objects struct {
		Program *ebpf.Program  `ebpf:"tenon_compel"`
		Strays  *ebpf.Map      `ebpf:"strays"`
		Lost    *ebpf.Variable `ebpf:"strays_lost"`
	}
	l.mu.Lock()
	err = spec.LoadAndAssign(&objects, &ebpf.CollectionOptions{MapReplacements: map[string]*ebpf.Map{"confined": l.confined}})
	l.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("load the program for compulsory sandboxes: %w", err)
	}
	defer objects.Program.Close()

	c := &compulsion{ring: objects.Strays, lost: objects.Lost, verdict: audit.Allow, drained: make(chan struct{})}
	if refuse {
		c.verdict = audit.Deny
	}
	if c.strays, err = ringbuf.NewReader(c.ring); err != nil {
		return nil, errors.Join(fmt.Errorf("read starts outside a sandbox: %w", err), c.ring.Close())
	}
	if c.attached, err = link.AttachLSM(link.LSMOptions{Program: objects.Program}); err != nil {
		return nil, errors.Join(fmt.Errorf("attach the program for compulsory sandboxes: %w", err), c.strays.Close(), c.ring.Close())
	}
	go c.report(emit)
	return c, nil
}

// report checks for loss after each record: a ring that was full has some left.
func (c *compulsion) report(emit func(uint32, audit.Event)) {
	defer close(c.drained)
	var reported uint64
	for {
		record, err := c.strays.Read()
		if err != nil {
			return // flushed by Close
		}
		stray := record.RawSample
		emit(binary.NativeEndian.Uint32(stray[4:]), audit.Event{
			Time: time.Now(), Kind: audit.KindExec, Verdict: c.verdict, Rule: compulsoryRule,
			PID: int(binary.NativeEndian.Uint32(stray)), Path: unix.ByteSliceToString(stray[strayHeader:]),
			Detail: "started outside a sandbox",
		})
		var lost uint64
		if c.lost.Get(&lost) == nil && lost > reported {
			emit(uint32(os.Getuid()), audit.Event{Time: time.Now(), Kind: audit.KindLoss, Verdict: c.verdict, Rule: compulsoryRule, Count: int64(lost - reported)})
			reported = lost
		}
	}
}

// Close detaches the program, and returns after its last event.
func (c *compulsion) Close() error {
	err := errors.Join(c.attached.Close(), c.strays.Flush())
	<-c.drained
	return errors.Join(err, c.strays.Close(), c.ring.Close())
}
