//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/bpf/internal/ruletable"
)

const (
	blockSize     = 1024
	blocksPerBank = ruletable.MaxSize / blockSize
)

var errBanksFull = errors.New("the running sandboxes' rules fill BPF LSM's memory\nhint: end some sandboxes")

// tableBanks hands out the memory, shared with the programs, that holds rule
// tables. A map for each sandbox would be simpler, but putting one in a map of
// maps waits for an RCU grace period, which is longer than a whole start-up.
type tableBanks struct {
	memory []byte
	stride int    // from one bank to the next in memory
	taken  []bool // by block
}

// A tableSpan is the blocks of one table, all in one bank.
type tableSpan struct{ first, count int }

// location is the table's address as the programs know it.
func (s tableSpan) location() uint32 { return uint32(s.first * blockSize) }

func mapTableBanks(m *ebpf.Map) (*tableBanks, error) {
	stride, count := int(m.ValueSize()), int(m.MaxEntries())
	memory, err := unix.Mmap(m.FD(), 0, stride*count, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the rule tables: %w", err)
	}
	return &tableBanks{memory, stride, make([]bool, count*blocksPerBank)}, nil
}

func (b *tableBanks) bytes(s tableSpan) []byte {
	return b.memory[s.first/blocksPerBank*b.stride+s.first%blocksPerBank*blockSize:][:s.count*blockSize]
}

// store copies a table to the first free run of blocks that is long enough.
func (b *tableBanks) store(table []byte) (tableSpan, error) {
	need, run := (len(table)+blockSize-1)/blockSize, 0
	for block, taken := range b.taken {
		if block%blocksPerBank == 0 {
			run = 0
		}
		if run++; taken {
			run = 0
		}
		if run == need {
			span := tableSpan{block + 1 - need, need}
			b.set(span, true)
			copy(b.bytes(span), table)
			return span, nil
		}
	}
	return tableSpan{}, errBanksFull
}

func (b *tableBanks) set(s tableSpan, taken bool) {
	for i := range s.count {
		b.taken[s.first+i] = taken
	}
}

// point makes current the table in force for the sandbox whose first it is given.
func (b *tableBanks) point(first, current tableSpan) {
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&b.bytes(first)[0])), current.location())
}
