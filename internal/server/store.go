package server

import (
	"errors"

	"github.com/tenon-project/tenon/policy"
)

type parsedPolicy = *policy.Policy

type loadedPolicy struct {
	Policy            parsedPolicy
	Source, Signature []byte
	Signer            string
}

// emptyStore holds no policy, so the service refuses everything.
type emptyStore struct{}

func (*emptyStore) Current() (*loadedPolicy, error) { return nil, errors.New("this build loads none") }

func (s *emptyStore) Reload() (*loadedPolicy, bool, error) {
	loaded, err := s.Current()
	return loaded, false, err
}
