#!/bin/bash
# What "tenon policy package" runs, and what unpacks its rpm.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends cpio rpm
