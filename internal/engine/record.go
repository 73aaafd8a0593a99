//go:build linux || darwin

package engine

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/tenon-project/tenon/audit"
	"github.com/tenon-project/tenon/enforcer"
	"github.com/tenon-project/tenon/internal/observe"
	"github.com/tenon-project/tenon/internal/refusal"
	"github.com/tenon-project/tenon/policy"
)

// Record stamps events as the sandbox's, and adds them to the log.
func (s *Sandbox) Record(events ...audit.Event) {
	for i := range events {
		e := &events[i]
		e.Sandbox, e.Principal, e.Agent = s.id, s.owner, s.plan.Agent
		if e.Verdict == audit.Deny {
			s.tally(e)
		}
	}
	// A log that cannot write holds the events or counts them, and tells
	// those that watch it.
	_ = s.log.Append(events...)
}

func (s *Sandbox) tally(e *audit.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first, isNew := s.refusals.Add(e); isNew && !first.Routine {
		s.notices.post(first)
		_ = s.journal.note(sandboxNote{Refused: e}) // only the closing summary would lack it
	}
}

// recordRefusal records what init refused, where the kernel's events are not
// to be had.
func (s *Sandbox) recordRefusal(r enforcer.Refusal) {
	s.Record(audit.Event{
		Kind: r.Kind, Verdict: audit.Deny, Rule: r.Rule,
		PID: r.PID, PPID: r.PPID, Process: r.Process, Path: r.Path, Target: r.Target,
	})
}

// recordKernel records what the kernel saw. For a refused call that is only
// the path as it was asked for, so init's account of the call completes it.
func (s *Sandbox) recordKernel(seen []observe.Event) {
	events := make([]audit.Event, len(seen))
	synced := false
	for i := range seen {
		e := &seen[i]
		if e.Verdict == audit.Deny && e.Rule != policy.NotMounted && e.Thread != 0 {
			if !synced {
				s.confined.SyncRefusals()
				synced = true
			}
			s.reasons.explain(e)
		}
		events[i] = e.Event
	}
	s.Record(events...)
}

// maxExplanations bounds those that wait for their events. Some never get
// one, since the kernel folds repeats.
const maxExplanations = 1024

// explanations holds init's latest refusals, oldest first.
type explanations struct {
	mu      sync.Mutex
	entries []explanation
}

type explanation struct {
	enforcer.Refusal
	used bool
}

func (x *explanations) add(r enforcer.Refusal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if slices.ContainsFunc(x.entries, func(known explanation) bool { return known.Refusal == r }) {
		return
	}
	if len(x.entries) == maxExplanations {
		x.entries = x.entries[1:]
	}
	x.entries = append(x.entries, explanation{Refusal: r})
}

// explain gives a refused call its true path and rule, if init refused it.
func (x *explanations) explain(e *observe.Event) {
	x.mu.Lock()
	defer x.mu.Unlock()
	var best *explanation
	for i := range x.entries {
		known := &x.entries[i]
		// fanotify cannot tell what was asked for.
		sameCall := known.Asked != "" && known.Asked == e.Asked
		if known.Thread != e.Thread || known.Asked != "" && !sameCall {
			continue
		}
		if known.Path == e.Path {
			best = known
			break
		}
		plausible := sameCall || e.Rule == refusal.Unexplained && e.Detail != refusal.LookUp && !known.used
		if plausible && (best == nil || best.used) {
			best = known
		}
	}
	if best != nil {
		best.used, e.Path, e.Rule = true, best.Path, best.Rule
		if best.Target != "" {
			e.Target = best.Target
		}
	}
}

// mustJSON encodes a value of the engine's own, which cannot fail.
func mustJSON[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
