package enforcer

import "errors"

// A Spare is an init that was started ahead of its plan. macOS has no init.
type Spare struct{}

// StartSpare fails, and [Prepare] does all the work.
func StartSpare(Options) (*Spare, error) { return nil, errors.ErrUnsupported }

// Fresh reports false.
func (*Spare) Fresh() bool { return false }

// Discard does nothing.
func (*Spare) Discard() {}
