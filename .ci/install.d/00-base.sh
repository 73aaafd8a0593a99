#!/usr/bin/env bash
# The linter, the BPF compiler, and the programs that the containment tests drive.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
	bubblewrap clang-14 gcc git libbpf-dev libc6-dev libnss-extrausers llvm-14 make \
	openssh-client python3 python3-venv ripgrep strace tmux util-linux vim zsh
if [ ! -x /opt/tenon-ci/lint/bin/golangci-lint ]; then
	micromamba create -y -q -p /opt/tenon-ci/lint -c conda-forge golangci-lint=2.12.2
fi
ln -sf /opt/tenon-ci/lint/bin/golangci-lint /opt/tenon-ci/bin/
