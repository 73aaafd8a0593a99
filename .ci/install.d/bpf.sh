#!/bin/bash
# The compiler for "make check-bpf", and strace, which the log is compared with.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends clang-14 llvm-14 libbpf-dev strace
