//go:build !linux

package server

import (
	"errors"
	"net"
	"net/netip"

	"github.com/tenon-project/tenon/internal/identity"
)

type peerReader struct{}

var errNoPeers = errors.New("on this system the service cannot tell a sandbox from its user")

func newPeerReader() (peerReader, error) { return peerReader{}, errNoPeers }

func (peerReader) identify(*net.UnixConn) (identity.Identity, error) {
	return identity.Identity{}, errNoPeers
}

func tcpOwner(_, _ netip.AddrPort) (uint32, bool, error) { return 0, false, errNoPeers }
