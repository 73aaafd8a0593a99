//go:build linux && (amd64 || arm64)

package bpf

import (
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const (
	// batchRecords bounds how long a sandbox's events wait behind another's.
	batchRecords = 512
	// gatherPause lets records pile up, so that a busy sandbox wakes the reader
	// some hundred times a second rather than for each one.
	gatherPause = 3 * time.Millisecond
	// allSandboxes is the slot whose tally counts every sandbox's losses.
	allSandboxes = 0
)

// readRecords hands records to their watches until the recorder is closed.
func (r *Recorder) readRecords() {
	var (
		sample  ringbuf.Record
		touched []*watch
		losses  uint64
	)
	pause := time.NewTimer(gatherPause)
	defer pause.Stop()
	for {
		var err error
		touched, err = r.readBatch(&sample, touched[:0])
		for _, w := range touched {
			w.emitBatch()
		}
		if err != nil {
			return
		}
		clear(touched)
		// A sandbox may have lost events, and have had none in this batch.
		if now := atomic.LoadUint64(&r.kernel.tallies[allSandboxes].Lost); now != losses {
			losses = now
			for _, w := range r.allWatches() {
				w.emitBatch()
			}
		}
		if sample.Remaining == 0 {
			pause.Reset(gatherPause)
			select {
			case <-pause.C:
			case <-r.hurry:
			}
		}
	}
}

// readBatch waits for a record, then takes those that are ready. It appends the
// watches that got any to touched.
func (r *Recorder) readBatch(sample *ringbuf.Record, touched []*watch) ([]*watch, error) {
	var (
		boot time.Time
		w    *watch
	)
	for i := range batchRecords {
		if err := r.records.ReadInto(sample); err != nil {
			return touched, err
		}
		if i == 0 {
			r.reading.Lock()
			defer r.reading.Unlock()
			boot = bootTime()
		}
		rec := parseRecord(sample.RawSample)
		if w == nil || w.serial != rec.Serial {
			w = r.watchOf(rec.Serial)
		}
		if w == nil {
			// Its watch was closed, and the slot's next owner must not be charged.
			atomic.AddUint64(&r.kernel.tallies[rec.Slot].Consumed, uint64(len(sample.RawSample)))
		} else if w.take(&rec, len(sample.RawSample), boot) {
			touched = append(touched, w)
		}
		if sample.Remaining == 0 {
			break
		}
	}
	return touched, nil
}

// bootTime returns what the wall clock read when CLOCK_BOOTTIME was zero. That
// moves whenever the wall clock is set.
func bootTime() time.Time {
	// Being descheduled between the two readings would shift a batch's times.
	for attempt := 0; ; attempt++ {
		var up unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // fails only for an unknown clock
		if time.Since(before) < 50*time.Microsecond || attempt == 3 {
			return before.Add(-time.Duration(up.Nano())).UTC()
		}
	}
}
