//go:build linux || darwin

package engine

import (
	"os"
	"slices"
	"time"

	"github.com/tenon-project/tenon/enforcer"
	"github.com/tenon-project/tenon/internal/account"
	"github.com/tenon-project/tenon/internal/cgroup"
	"github.com/tenon-project/tenon/policy"
)

const (
	// spareLifetime covers an agent's pause between two commands.
	spareLifetime = 20 * time.Second
	maxSpares     = 16
)

// A spare is the start of an account's next sandbox: its id, its cgroup and an
// init with no plan. Whoever takes it out of the engine's table owns it.
type spare struct {
	id       string
	account  account.Account
	limits   policy.Limits
	promised bool // its id has been given out
	expiry   *time.Timer

	ready chan struct{} // closed once the rest is set
	group *cgroup.Group // nil if the sandbox's cgroup can be made around init
	init  *enforcer.Spare
}

func sameRights(a, b account.Account) bool {
	return a.UID == b.UID && a.GID == b.GID && slices.Equal(a.Groups, b.Groups)
}

// Anticipate starts, in the background, the init for a request with this id and
// account. A request that never comes, or that does not fit, costs only that work.
func (e *Engine) Anticipate(id string, user account.Account, limits policy.Limits) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed != nil || len(e.spares) >= maxSpares || e.unpromised(user) != nil {
		return
	}
	s := &spare{id: id, account: user, limits: limits, ready: make(chan struct{})}
	s.expiry = time.AfterFunc(spareLifetime, func() { e.discard(e.takeSpare(id)) })
	e.spares[id] = s
	e.cleaning.Add(1)
	go e.startSpare(s)
}

// startSpare drops its errors: the run that finds no init meets them again.
func (e *Engine) startSpare(s *spare) {
	defer close(s.ready)
	if e.config.Cgroups != nil {
		group, err := e.config.Cgroups.New(s.id, s.limits)
		if err != nil {
			return
		}
		if !group.Pending() {
			s.group = group
		}
	}
	options := enforcer.Options{Cgroup: s.group}
	if e.config.Features.Service {
		options.Account = &s.account
	}
	if e.config.Anchor != nil {
		options.Hold = []*os.File{e.config.Anchor}
	}
	s.init, _ = enforcer.StartSpare(options)
}

// NextID returns the id for an account's next request. Each is given out once.
func (e *Engine) NextID(user account.Account) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.unpromised(user)
	if s == nil {
		return NewID()
	}
	s.promised = true
	return s.id
}

func (e *Engine) unpromised(user account.Account) *spare {
	for _, s := range e.spares {
		if !s.promised && sameRights(s.account, user) {
			return s
		}
	}
	return nil
}

func (e *Engine) takeSpare(id string) *spare {
	e.mu.Lock()
	s := e.spares[id]
	delete(e.spares, id)
	e.mu.Unlock()
	if s != nil {
		s.expiry.Stop()
		<-s.ready
	}
	return s
}

// claimSpare returns the init and cgroup that were made for s, if they fit it.
func (s *Sandbox) claimSpare() (*enforcer.Spare, *cgroup.Group) {
	spare := s.engine.takeSpare(s.id)
	if spare == nil || spare.init == nil || !sameRights(spare.account, s.account) ||
		spare.group != nil && spare.limits != s.plan.Limits || !spare.init.Fresh() {
		s.engine.discard(spare)
		return nil, nil
	}
	s.engine.cleaning.Done()
	return spare.init, spare.group
}

func (e *Engine) discard(s *spare) {
	if s == nil {
		return
	}
	defer e.cleaning.Done()
	if s.init != nil {
		s.init.Discard()
	}
	if s.group == nil {
		return
	}
	if err := s.group.Remove(); err != nil && e.config.Warn != nil {
		e.config.Warn(err)
	}
}

// discardSpares needs the engine to be closed, so that no other is started.
func (e *Engine) discardSpares() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.spares {
		s.expiry.Reset(0)
	}
}
