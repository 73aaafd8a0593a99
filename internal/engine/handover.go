//go:build linux || darwin

package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenon-project/tenon/internal/gateway"
)

// ErrRestarting is the error of a request that the service's next run must serve.
var ErrRestarting = errors.New("the service is restarting")

const (
	// handOverPatience bounds all of [Engine.HandOver].
	handOverPatience = 20 * time.Second
	// drainPatience is how long a session gets to take the output that was read.
	drainPatience = 2 * time.Second
)

// HandOver is [Engine.Close] for a restart. It lets go of the sandboxes that are
// in the store, which run on, and kills the others. The sessions of the former
// fail with [ErrRestarting].
func (e *Engine) HandOver() {
	e.shut(ErrRestarting)
	e.discardSpares()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var sandboxes sync.WaitGroup
		for _, s := range e.Sandboxes() {
			sandboxes.Go(s.handOver)
		}
		sandboxes.Wait()
		e.cleaning.Wait()
		e.commands.Wait()
		e.awaitSessions()
	}()
	select {
	case <-done:
	case <-time.After(handOverPatience): // the next run then takes it for a crash
	}
}

// awaitSessions gives the clients of commands that have just ended the time to
// hear of it, since the next run will know nothing of those.
func (e *Engine) awaitSessions() {
	e.mu.Lock()
	sessions := slices.Collect(maps.Values(e.sessions))
	e.mu.Unlock()
	var draining sync.WaitGroup
	for _, s := range sessions {
		if !s.process.left.Load() {
			draining.Go(func() { s.process.updates.awaitReaders(drainPatience) })
		}
	}
	draining.Wait()
}

// Closing is closed once the engine takes no more requests.
func (e *Engine) Closing() <-chan struct{} { return e.closing }

func (s *Sandbox) handOver() {
	<-s.running
	s.mu.Lock()
	stays := s.first.journal != nil && s.ctx.Err() == nil && s.killReason == ""
	s.left = stays
	s.mu.Unlock()
	if stays {
		s.confined.Leave() // which wakes supervise
	} else {
		s.Kill(ErrRestarting.Error())
	}
}

// Left reports whether the sandbox has been handed over.
func (s *Sandbox) Left() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left
}

// depart is the end of supervise for a sandbox that has been handed over. The
// questions go only once their answers can reach nobody, so they are put again.
func (s *Sandbox) depart() {
	defer s.engine.cleaning.Done()
	s.confined.Leave()
	if network, ok := s.network.(gateway.Lasting); ok {
		network.Leave()
	}
	s.cancel()
	s.first.leave()
	if s.watch != nil {
		// The kernel keeps the events, but not init's explanations of them.
		ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
		defer cancel()
		_ = s.watch.Flush(ctx)
	}
	if err := s.journal.note(sandboxNote{Left: new(true)}); err != nil {
		s.engine.warn(err)
	}
}

// leave stops relaying, and saves the output that would otherwise be lost.
func (p *process) leave() {
	p.left.Store(true)
	p.updates.unbound()
	for _, output := range p.outputs {
		output.Finish()
	}
	p.stdin.Close() // the store's copy keeps the pipe open
	p.copying.Wait()
	p.updates.end()
	p.updates.awaitReaders(drainPatience)
	if backlog := p.updates.remainder(p.detached); len(backlog) > 0 {
		if err := p.journal.note(commandNote{Backlog: backlog}); err != nil {
			p.sandbox.engine.warn(err)
		}
	}
}
