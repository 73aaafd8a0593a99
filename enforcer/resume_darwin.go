package enforcer

import "errors"

// launchd keeps no descriptors for a service, so a sandbox ends with its launcher.

// Hold returns nothing that could be taken up.
func (*Sandbox) Hold() Hold { return Hold{} }

// Hold returns nothing that could be taken up.
func (*Process) Hold() Hold { return Hold{} }

// Resume fails.
func Resume(Hold, []Hold, Options) (*Sandbox, []*Process, error) {
	return nil, nil, errors.ErrUnsupported
}

// Leave ends the sandbox, since no launcher can follow.
func (s *Sandbox) Leave() { s.Kill() }

// Continue has nothing to undo: only Linux's programs stop a sandbox for the log's sake.
func (*Sandbox) Continue() {}
