package engine

import (
	"errors"
	"os"
)

// macOS has no store, so no sandbox is kept across a restart.

func newMemoryFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func newTether() (forInit, forClient *os.File, err error) { return nil, nil, errors.ErrUnsupported }
