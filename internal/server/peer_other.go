//go:build !linux

package server

import (
	"errors"
	"net"

	"github.com/tenon-project/tenon/internal/identity"
)

type peerReader struct{}

var errNoPeers = errors.New("on this system the service cannot tell a sandbox from its user")

func newPeerReader() (peerReader, error) { return peerReader{}, errNoPeers }

func (peerReader) identify(*net.UnixConn) (identity.Identity, error) {
	return identity.Identity{}, errNoPeers
}
