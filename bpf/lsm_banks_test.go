//go:build linux && (amd64 || arm64)

package bpf

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tenon-project/tenon/bpf/internal/ruletable"
)

func TestTablesNeverOverlapOrCrossABank(t *testing.T) {
	const banks, stride = 3, ruletable.MaxSize + 4096
	b := &tableBanks{make([]byte, banks*stride), stride, make([]bool, banks*blocksPerBank)}
	type stored struct {
		span  tableSpan
		table []byte
	}
	var live []stored
	release := func(i int) {
		at := int(live[i].span.location())
		bank := b.memory[at/ruletable.MaxSize*stride:][:ruletable.MaxSize]
		if !bytes.HasPrefix(bank[at%ruletable.MaxSize:], live[i].table) {
			t.Fatalf("the table at %d is not whole where the programs look for it", at)
		}
		b.set(live[i].span, false)
		live = slices.Delete(live, i, i+1)
	}
	random, fills := rand.New(rand.NewPCG(1, 2)), 0
	for n := range 500 {
		table := bytes.Repeat([]byte{byte(n)}, 1+random.IntN(200_000))
		span, err := b.store(table)
		if errors.Is(err, errBanksFull) {
			fills++
			release(random.IntN(len(live)))
			continue
		}
		live = append(live, stored{span, table})
	}
	for len(live) > 0 {
		release(0)
	}
	if fills == 0 {
		t.Error("the banks never filled")
	}
	for range banks {
		if _, err := b.store(make([]byte, ruletable.MaxSize)); err != nil {
			t.Fatalf("space was lost: %v", err)
		}
	}
}
