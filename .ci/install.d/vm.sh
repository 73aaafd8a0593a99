#!/bin/bash
# What tests/vm/run needs to boot a guest.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends \
	qemu-system-x86 busybox-static cpio kmod e2fsprogs xz-utils zstd
