#!/usr/bin/env bash
# On macOS the service asks lsof who holds a connection. That code is tested with Linux's.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends lsof
