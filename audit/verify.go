package audit

import (
	"encoding/json"
	"fmt"

	"github.com/tenon-project/tenon/internal/ledger"
)

// Trust is what a verifier knows from outside the evidence.
type Trust struct {
	// Key is a public key of the log, as `tenon audit key` prints it.
	Key string
}

// A Result says what verified evidence shows, and what it does not.
type Result struct {
	Origin string `json:"origin"` // the log's name
	Key    string `json:"key"`    // its newest public key
	Events uint64 `json:"events"`
}

// Verify checks every byte of a log's directory. Its error names the first bad
// event.
func Verify(dir string, trust Trust) (*Result, error) {
	s, err := ledger.TakeSnapshot(dir)
	if err != nil {
		return nil, err
	}
	if trust.Key != "" {
		if err := s.Keys.Holds(trust.Key); err != nil {
			return nil, err
		}
	}
	if err := s.Verify(nil); err != nil {
		return nil, err
	}
	var pruned uint64
	for e, err := range Read(dir, 0, Filter{Kinds: []Kind{KindLogState}}) {
		if err != nil {
			return nil, err
		}
		var n ledger.Notice
		if json.Unmarshal(e.Data, &n) == nil && n.Action == ledger.ActionPrune {
			pruned = max(pruned, n.Position)
		}
	}
	if s.First > pruned {
		return nil, fmt.Errorf("event %d: it is missing, and no pruning is recorded", pruned)
	}
	return &Result{Origin: s.Keys.Origin(), Key: s.Keys.Current().Text, Events: s.End - s.First}, nil
}
