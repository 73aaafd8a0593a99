#!/bin/bash
# nats-server, which the fleet's tests start themselves. The package is only
# unpacked, since installing it would start a broker on every interface.
set -euo pipefail
[ -x /opt/tenon-ci/bin/nats-server ] && exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
apt-get -o APT::Sandbox::User=root download nats-server
dpkg-deb -x nats-server_*.deb .
install -D usr/sbin/nats-server /opt/tenon-ci/bin/nats-server
