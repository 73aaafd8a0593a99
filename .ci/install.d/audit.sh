#!/bin/bash
# A time-stamping authority and a syslog receiver, which the tests start themselves.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends openssl rsyslog rsyslog-gnutls
