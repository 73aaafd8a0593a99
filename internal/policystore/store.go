// Package policystore keeps the signed policy that a service has in force.
package policystore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-project/tenon/internal/atomicfile"
	"github.com/tenon-project/tenon/policy"
)

// The files of a configuration directory.
const (
	PolicyFile    = "policy.toml"
	SignatureFile = PolicyFile + ".sig"
	SignersFile   = "allowed_signers"
)

// serialFile, in the state directory, outlives the service, so that a restart
// does not let an older policy back in.
const serialFile = "policy-serial.json"

type serialRecord struct {
	Version int   `json:"version"`
	Serial  int64 `json:"serial"`
}

// Loaded is a policy whose signature has been checked.
type Loaded struct {
	Policy            *policy.Policy
	Source, Signature []byte
	Signer            string
}

// Check verifies a policy's signature, and only then parses it.
func Check(source, signature, signers []byte) (*Loaded, error) {
	signer, err := policy.Verify(source, signature, signers, time.Now())
	if err != nil {
		return nil, err
	}
	parsed, err := policy.Parse(source)
	if err != nil {
		return nil, err
	}
	return &Loaded{Policy: parsed, Source: source, Signature: signature, Signer: signer}, nil
}

// A Store is safe for concurrent use.
type Store struct {
	configDir, stateDir string
	owner               uint32
	accept              func(*policy.Policy) error

	reloading sync.Mutex
	state     atomic.Pointer[state]
}

// state holds the policy in force, or why there is none.
type state struct {
	loaded *Loaded
	err    error
}

// Open loads the policy in configDir, which only root may be able to write.
// Each of accept may refuse a policy, as a bad signature would. If it cannot be
// loaded, [Store.Current] says why.
func Open(configDir, stateDir string, accept ...func(*policy.Policy) error) *Store {
	return OpenAs(configDir, stateDir, 0, accept...)
}

// OpenAs is [Open] for a directory that may also belong to owner.
func OpenAs(configDir, stateDir string, owner uint32, accept ...func(*policy.Policy) error) *Store {
	s := &Store{configDir: configDir, stateDir: stateDir, owner: owner}
	s.accept = func(p *policy.Policy) error {
		for _, check := range accept {
			if err := check(p); err != nil {
				return err
			}
		}
		return nil
	}
	s.state.Store(&state{})
	_, _, _ = s.Reload() // its error is kept for Current
	return s
}

// Current returns the policy in force, or the reason why there is none.
func (s *Store) Current() (*Loaded, error) {
	now := s.state.Load()
	return now.loaded, now.err
}

// Reload reads the directory again, and returns the policy in force afterwards.
// After an error that is the last good one, or nil.
func (s *Store) Reload() (current *Loaded, changed bool, err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	last := s.state.Load().loaded
	next, err := s.load(last)
	if err != nil {
		err = fmt.Errorf("%s: %w", filepath.Join(s.configDir, PolicyFile), err)
		if last == nil {
			s.state.Store(&state{err: err})
		}
		return last, false, err
	}
	s.state.Store(&state{loaded: next})
	return next, next != last, nil
}

func (s *Store) load(last *Loaded) (*Loaded, error) {
	source, err := ReadTrusted(s.configDir, PolicyFile, s.owner)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no policy is installed\nhint: make one with tenon policy init, sign and install")
	} else if err != nil {
		return nil, err
	}
	signature, err := ReadTrusted(s.configDir, SignatureFile, s.owner)
	if err != nil {
		return nil, fmt.Errorf("it has no usable signature: %w", err)
	}
	signers, err := ReadTrusted(s.configDir, SignersFile, s.owner)
	if err != nil {
		return nil, fmt.Errorf("its signature cannot be checked: %w", err)
	}
	next, err := Check(source, signature, signers)
	if err != nil {
		return nil, err
	}
	if last != nil && bytes.Equal(last.Source, source) && bytes.Equal(last.Signature, signature) {
		return last, nil
	}
	highest, err := highestSerial(s.stateDir)
	if err != nil {
		return nil, err
	}
	if last != nil {
		highest = max(highest, last.Policy.Serial())
	}
	if err := errors.Join(checkSerial(next.Policy.Serial(), highest), s.accept(next.Policy)); err != nil {
		return nil, err
	}
	if next.Policy.Serial() > highest {
		if err := s.recordSerial(next.Policy.Serial()); err != nil {
			return nil, fmt.Errorf("record its serial: %w", err)
		}
	}
	return next, nil
}

func checkSerial(serial, highest int64) error {
	if serial < highest {
		return fmt.Errorf("its serial, %d, is lower than the last one, %d\nhint: to go back to older rules, sign them again with serial = %d", serial, highest, highest+1)
	}
	return nil
}

func highestSerial(stateDir string) (int64, error) {
	name := filepath.Join(stateDir, serialFile)
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var record serialRecord
	if err := json.Unmarshal(data, &record); err != nil || record.Version != 1 {
		return 0, fmt.Errorf("%s, which holds the last serial, is damaged or from a newer Tenon\nhint: check that the installed policy is the latest, then remove that file", name)
	}
	return record.Serial, nil
}

func (s *Store) recordSerial(serial int64) error {
	data, err := json.Marshal(serialRecord{Version: 1, Serial: serial})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.stateDir, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(s.stateDir, serialFile), data, 0o600)
}

// Installed reports whether an administrator has put a policy in configDir. A
// directory that the caller may not look into counts as holding one.
func Installed(configDir string) bool {
	_, err := os.Lstat(filepath.Join(configDir, PolicyFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Install puts a signed policy in configDir if the service would load it.
// Signers, unless nil, replaces the directory's allowed_signers.
func Install(configDir string, owner uint32, source, signature, signers []byte) (*Loaded, error) {
	if err := os.MkdirAll(configDir, 0o755); err != nil {
		return nil, err
	}
	if err := checkPath(configDir, owner); err != nil {
		return nil, err
	}
	trusted, err := ReadTrusted(configDir, SignersFile, owner)
	if signers != nil {
		trusted = signers
	} else if err != nil {
		return nil, fmt.Errorf("%w\nhint: the first time, name who may sign with --signers FILE", err)
	}
	next, err := Check(source, signature, trusted)
	if err != nil {
		return nil, err
	}
	if installed, err := ReadTrusted(configDir, PolicyFile, owner); err == nil {
		if old, err := policy.Parse(installed); err == nil {
			if err := checkSerial(next.Policy.Serial(), old.Serial()); err != nil {
				return nil, err
			}
		}
	}
	// A reload between these writes finds a mismatch, and keeps what it has.
	for _, file := range []struct {
		name string
		data []byte
	}{{SignersFile, signers}, {SignatureFile, signature}, {PolicyFile, source}} {
		if file.data == nil {
			continue
		}
		if err := atomicfile.Write(filepath.Join(configDir, file.name), file.data, 0o644); err != nil {
			return nil, err
		}
	}
	return next, nil
}
