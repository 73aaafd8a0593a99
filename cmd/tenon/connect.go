package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tenon-project/tenon/client"
)

const (
	defaultConfigDir = "/etc/tenon"
	defaultStateDir  = "/var/lib/tenon"
)

// connect returns the service that commands should use, or nil for embedded
// mode. A service that ought to be there and does not answer is an error, or
// stopping it would lift the administrator's policy.
func connect(ctx context.Context) (*client.Client, error) {
	named := os.Getenv("TENON_SOCKET")
	socket := cmp.Or(named, client.DefaultSocket)
	if named == "" && absent(socket) && absent(defaultConfigDir+"/policy.toml") {
		return nil, nil
	}
	service, err := client.Dial(ctx, socket)
	if _, refused := errors.AsType[*client.Error](err); err == nil || refused {
		return service, err
	}
	if named != "" {
		return nil, fmt.Errorf("%w\nhint: start tenond, or unset TENON_SOCKET", err)
	}
	return nil, fmt.Errorf("%w\nhint: this machine runs Tenon as a service; start it: sudo systemctl start tenond", err)
}

func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// connectService is connect for commands that have no embedded mode.
func connectService(ctx context.Context) (*client.Client, error) {
	service, err := connect(ctx)
	if service == nil && err == nil {
		err = errors.New("this command needs the service, and none is installed here\nhint: start tenond, or name one with TENON_SOCKET or --host")
	}
	return service, err
}
